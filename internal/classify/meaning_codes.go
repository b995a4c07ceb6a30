package classify

import "net/http"

// disguises are failures whose code or wording belongs to another class.
var disguises = []meaning{
	{
		name: "token rate called a quota", class: Throttled, under: retryable, // DashScope
		codes:  "throttlingallocationquota",
		says:   []phrase{{"allocated quota exceeded"}},
		test:   func(e *evidence) bool { return e.mentions("error-code#token-limit") },
		unless: "free |hour|week|month",
	},
	{
		name: "credit held by calls in flight", class: Throttled, // OpenRouter
		says: []phrase{{"in flight", "credit|budget"}},
		test: func(e *evidence) bool {
			return e.status == http.StatusPaymentRequired && hostIn(e.reply.Host, "openrouter.ai") && e.headers.get("retryafter") != ""
		},
	},
	{name: "spending rate", class: Throttled, under: retryable, says: []phrase{{"spending rate|spend rate|spend based rate"}}},
	{
		name: "limit of zero", class: Billing, under: is(0, 403, 429), fixed: true,
		test: func(e *evidence) bool { return e.limit.zero },
	},
	tooManyAtOnce,
	{
		// llama-server's slots share one cache, and all their calls fail when it is full. A prompt that
		// is too long by itself gets other words.
		name: "shared context full", class: Unavailable, under: is(0, http.StatusInternalServerError), narrow: true,
		says: []phrase{{"context size has been exceeded"}},
	},
	{
		name: "request larger than the limit", class: TooLarge,
		test: func(e *evidence) bool { return e.limit.exceedsWholeLimit() },
	},
	{
		name: "paid feature", class: Billing, narrow: true, fixed: true,
		says: []phrase{{"long context|1m context", "extra usage|usage credits|subscription|not yet available"}},
	},
	{
		name: "credit short of this request", class: Billing, narrow: true, fixed: true,
		says: []phrase{{"can only afford|fewer max tokens|requires more credits|prompt tokens limit exceeded"}},
	},
}

// exactCodes are codes that have one meaning wherever they are seen.
var exactCodes = []meaning{
	{
		name: "size code", class: TooLarge, under: anyStatus,
		codes: "contextlengthexceeded|exceedcontextsizeerror|contextwindowexceeded|contextwindowexceedederror|modelcontextwindowexceeded|" +
			"requesttoolarge|payloadtoolarge|tokenslimitreached|maxtokensperrequest|modelmaxprompttokensexceeded|prompttoolong|inputtoolong",
	},
	{
		// OpenAI gives this code for a name or an ID too, whose limits are short.
		name: "text over the maximum length", class: TooLarge,
		test: func(e *evidence) bool {
			return e.hasCode("stringabovemaxlength") && !shortMaximumPattern().MatchString(e.lower)
		},
	},
	{
		name: "content code", class: Content, under: anyStatus,
		codes: "contentfilter|contentfiltered|contentpolicyviolation|responsibleaipolicyviolation|moderationblocked|datainspectionfailed|" +
			"imagecontentpolicyviolation|sensitivecontentdetected|inputtextsensitivecontentdetected|outputtextsensitivecontentdetected|" +
			"sensitivewordsdetected|prohibitedcontent|cyberpolicy|biopolicy|ipinfringementsuspect|promptblocked|contentblocked|censorshipblocked",
		test: func(e *evidence) bool { return e.fields.get("blockreason") != "" },
	},
	{
		name: "credential code", class: Auth, under: anyStatus,
		codes: "invalidapikey|apikeyinvalid|apikeyexpired|wrongapikey|invalidauthentication|invalidauthenticationerror|accountdeactivated|" +
			"expiredtokenexception|unrecognizedclientexception|invalidsignatureexception|tokenexpired|invalidgrant|invalidclient|" +
			"unsupportedcountryregionterritory|servicedisabled|consumersuspended|organizationrestricted|accessterminated",
		// OpenAI gives this the code of a missing model or a bad value.
		says: []phrase{{"organization must be verified"}},
	},
	{
		name: "billing code", class: Billing, under: anyStatus,
		codes: "billinghardlimitreached|billinglimitusererror|billingnotactive|billingdisabled|billingerror|creditbalanceexhausted|" +
			"organizationusagelimitexceeded|organizationspendlimitexceeded|projectspendlimitexceeded|apikeyspendlimitexceeded|" +
			"spendlimitreached|blockedapiaccess|insufficientuserquota|arrearage|accountoverdueerror|allocationquotafreetieronly|" +
			"usagenotincluded|paymentrequired|preconsumetokenquotafailed",
		unless: "daily|per day",
	},
	{
		name: "request code", class: Invalid, under: is(0, 400, 404, 422),
		codes: "modelnotfound|modeldecommissioned|unknownmodel|unknownparameter|unsupportedparameter|unsupportedvalue|invalidvalue|invalidtype|" +
			"invalidimageurl|stringabovemaxlength|arrayabovemaxlength|toolusefailed|jsonvalidatefailed",
		// These go on to repeat the bad value, which may say anything.
		says: []phrase{{"unknown parameter|unknown field|unrecognized request argument|invalid value|is not one of|is not a valid"}},
	},

	// Numbers mean something only at their own provider.
	{name: "numbered balance code", class: Billing, under: anyStatus, test: numbered("1113|1309|1311|1314", "1008", "")},
	{name: "numbered quota code", class: Quota, under: anyStatus, test: numbered(zaiQuotas, "2056", "3036|4006")},
	{name: "numbered rate code", class: Throttled, under: anyStatus, test: numbered("1302|1303", "1002|1039|1041|2045|2062", "")},
	{name: "numbered capacity code", class: Unavailable, under: anyStatus, shared: true, test: numbered("1305|1312", "", "3040")},
	{name: "numbered credential code", class: Auth, under: anyStatus, test: numbered("1000|1001|1002|1003|1004|1110|1111|1112|1121|1313|1315", "1004|2049", "")},
	{name: "numbered content code", class: Content, under: anyStatus, test: numbered("1301", "1026|1027", "")},
	{name: "numbered request code", class: Invalid, under: is(0, 500), test: numbered("1210|1211|1213|1214", "1042", "")},
}

const zaiQuotas terms = "1304|1308|1310|1316|1317|1318|1319|1320|1321"

var shortMaximumPattern = lazily(`maximum length \d{1,4}\b`)

// numbered matches the codes of Z.ai, MiniMax and Cloudflare.
func numbered(zai, minimax, cloudflare terms) func(*evidence) bool {
	return func(e *evidence) bool {
		return e.hasCode(zai) && onZai(e) ||
			e.hasCode(minimax) && e.fields.get("statusmsg") != "" ||
			e.hasCode(cloudflare) && hostIn(e.reply.Host, "cloudflare.com")
	}
}

func onZai(e *evidence) bool {
	return hostIn(e.reply.Host, "z.ai") || hostIn(e.reply.Host, "bigmodel.cn")
}
