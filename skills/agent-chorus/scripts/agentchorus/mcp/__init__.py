"""The operations as tools of the Model Context Protocol, served over stdio."""
