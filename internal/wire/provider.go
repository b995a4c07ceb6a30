package wire

import "net/http"

// AtProvider reports whether req, whose row e is, is known to be for a model's provider.
func (e *Endpoint) AtProvider(req *http.Request) bool { return e.suffix != "" || fromProviderSDK(req) }
