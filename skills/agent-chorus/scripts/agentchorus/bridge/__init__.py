"""Seats on other machines: a store served over HTTP, and the `Relay` that reaches one.

The server: `server` accepts connections, `handler` reads one request within bounds, `gate` checks who sent
it, and `routes` calls the operations of `relay`. `leases` says which client holds a seat, and `arming` keeps a seat
armed between its requests. `tunnel` gets a public address.

The client: `remote.RemoteRelay` is the `Relay` behind --url. It keeps its seat's token in `keyring`, and sends each
request through `http_client`, which repeats it until it is answered.

Both ends share `codec`, which turns drafts and results into JSON and back; `fields`, which checks that JSON as it is
read; and `denials`, which are refusals as HTTP errors.
"""
