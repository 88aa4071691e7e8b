"""Seats on other machines: a store served over HTTP, and the `Relay` that reaches one.

On the serving machine, `server` reads each request and checks who sent it, and `routes` calls the operations of
`relay` for the client that holds the seat.

On the other, `remote` is the `Relay` behind --url. It sends each request through `http_client`, which repeats it until
it is answered.

Both ends share `wire`, which has the checked JSON, the errors and the credentials, and `codec`, which turns drafts and
results into JSON and back.
"""
