"""The read-only server behind `view`. `server` checks each request and answers it with a page of `views.web`."""
