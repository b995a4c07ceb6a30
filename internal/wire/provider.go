package wire

import (
	"net/http"
	"slices"
	"strings"
)

// modelHosts end the names of hosts that serve models at paths of any shape.
var modelHosts = []string{"api-inference.huggingface.co", "router.huggingface.co", ".endpoints.huggingface.cloud"}

// AtProvider reports whether req, whose row e is, is known to be for a model's provider.
func (e *Endpoint) AtProvider(req *http.Request) bool {
	return e.suffix != "" || fromProviderSDK(req) ||
		slices.ContainsFunc(modelHosts, func(host string) bool { return strings.HasSuffix(req.URL.Hostname(), host) })
}
