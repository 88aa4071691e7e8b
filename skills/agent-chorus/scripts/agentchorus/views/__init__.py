"""Result values as lines, JSON and pages, shared by the fronts."""
