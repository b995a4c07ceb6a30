package classify

import "net/http"

// How providers say that they do not serve a model, under other statuses than 404 and 410.
var (
	missingModelCodes terms = "modelnotfound|modeldecommissioned|modeldeprecated|modelnotavailable|unknownmodel|invalidmodel|deploymentnotfound"
	missingModelWords       = []phrase{
		{"no such model|unknown model|invalid model|unsupported model|model not found|model not exist|not a valid model|model identifier is invalid"},
		{"model", "decommissioned|been retired|is retired|end of its life|no longer available|no longer served"},
	}
)

// missesModel reports whether an invalid request was refused for the model that it names.
func (e *evidence) missesModel(status int) bool {
	gone := status == http.StatusNotFound || status == http.StatusGone
	return gone || e.hasCode(missingModelCodes) || e.says(missingModelWords...)
}
