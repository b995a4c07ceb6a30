package classify

const (
	contextWindow terms = "context length|context window|context size|context limit|context tokens|context budget|model context|model len|sequence length|seq len|n ctx|上下文"
	input         terms = "prompt|input|message|conversation|sequence|request body|request size|request entity|request payload|payload|total tokens|token count|" +
		"number of tokens|tokens in request|输入|请求体|文本|提示词"
	tooBig terms = "too long|too large|too big|exceed|longer than|larger than|greater than|more than|over the|overflow|超长|过长|过大|超过|超出"
	// serversOwn marks a fault in what the model or an upstream wrote, which another try may not meet.
	serversOwn terms = "parse tool call|parsing tool call|invalid response|internal error|server had an error|try again|retry"
)

// requestMeanings are faults of the request or the credential, which gateways and local servers
// also report as 5xx.
var requestMeanings = []meaning{
	{
		name: "request too large", class: TooLarge,
		says: []phrase{
			{"request too large|prompt is too long|prompt too long|input is too long|input too long|entity too large|payload too large"},
			{"maximum context length|maximum prompt length|context overflow"},
			{contextWindow, tooBig},
			{"context ", "supports only|only supports"},
		},
		unless: "max tokens must be|invalid max tokens|deadline exceeded",
	},
	{
		name: "input too long", class: TooLarge, under: func(s int) bool { return is(0, 400, 413, 422, 500)(s) },
		says: []phrase{
			{input, "too long|too large|too big|too many tokens|超长|过长|过大"},
			{input, tooBig, "token|length|size|bytes|characters|长度"},
			{"input", "tokens", "must be|must have less|should be|at most|no more than", "max new tokens|less than|fewer"},
			{"range of input length|reduce the length|reduce your prompt|too many input tokens|too many total text bytes|exceeded model token limit|too much media"},
			{"too many tokens|expected max length|token limit exceeded|tokens per request"},
			{"image|file|pdf|document|audio", "exceed|too large", "mb |bytes|size|pages"},
			{"maximum of|at most", "pages"},
			{"max tokens of|maximum tokens of", "exceeded"},
			{contextWindow, "only|not enough|reached|but "},
			{input, "token", "only supports|supports only|supports up to|reduce the input|reduce the prompt"},
		},
		// vLLM and gateways take the prompt from the window, and then refuse what is left for output.
		test:   func(e *evidence) bool { return e.says(phrase{"max tokens"}) && e.mentions("at least 1, got -") },
		unless: "rate limit|throttl|please wait|queue|enqueued|maximum output for|output tokens per request|deadline exceeded|took too long|taking too long",
	},
	{
		name: "content policy", class: Content, under: aboutRequest,
		says: []phrase{
			{"content filter|content polic|content management polic|usage polic|usage guideline|safety system|safety filter|safety polic|safety check|" +
				"moderation|guardrail|responsible ai|acceptable use", "violat|blocked|blocking|flag|reject|trigger|filtered|refus|fail|not allowed|denied|intervened"},
			{"content|prompt|input|output|image|text", "inappropriate|unsafe|harmful|nsfw|high risk|exists risk|sensitive content|sensitive information|sensitive word|profan|new sensitive|was flagged|prohibited|is blocked|was blocked|been blocked"},
			{"safety reason|敏感|违规|不安全|不合规|内容审核|不当内容|内容安全"},
		},
		unless: "timeout|timed out|unavailable|service error|resource has been|account has been|url ",
	},
	{
		name: "bad credential", class: Auth, under: is(0, 400, 401, 403, 404, 422, 498, 500, 503),
		says: []phrase{
			{"invalid api key|incorrect api key|invalid x api key|missing api key|no api key|wrong api key|invalid access token|invalid api token|invalid bearer token|" +
				"invalid authentication|authentication error|authentication failed|authorization header is badly|invalid subscription key"},
			{"api key|apikey|access token|security token|auth token|oauth token", "not valid|is invalid|expired|revoked|leaked|not found|is missing|is required|not set|disabled|incorrect"},
			{"credentials", "unable to locate|not found|could not resolve|could not load"},
			{"令牌|密钥|api key", "无效|过期|错误|禁用"},
		},
		// A gateway checks keys in a database, which has its own credentials and outages.
		unless: "database|temporar|internal error|internal server error",
	},
	{
		name: "account or access refused", class: Auth, under: is(0, 400, 401, 403, 412, 429, 500),
		says: []phrase{
			{"organization|account|your access|project|workspace|账户|账号|用户", "been disabled|is disabled|suspended|deactivated|terminated|banned|is locked|been locked|been restricted|is not active|封禁|禁用|锁定"},
			{"not allowed to use|not authorized to|not have access to|dont have access to|must be verified|only authorized for|operation not allowed|restricted to authorized"},
			{"access ", "not allowed for"},
			{"location|country|region|countries", "user location|unsupported countr|not supported in your|not available in your"},
		},
		unless: "rate limit|temporarily",
	},
	{
		name: "model cannot run", class: Invalid, under: is(0, 500, 503),
		says: []phrase{
			{"requires more system memory|requires more gpu memory|unknown model architecture|model is too large|memory layout cannot|unable to load model|error loading model|not supported by your version"},
			{"model", "does not support|does not exist|not found|is missing data|no such model|incorrect model"},
		},
		unless: "无可用渠道|no available channel|temporar|later|deadline exceeded|timed out", // no upstream at this moment
	},
	{
		name: "missing model under 401", class: Invalid, under: is(401),
		says:   []phrase{{"model ", "is not supported|not found|does not exist|unknown model|unsupported model"}},
		unless: "key|token|access",
	},
	{
		name: "malformed request", class: Invalid, under: is(500, 502),
		codes: "invalidrequesterror|invalidargument|validationexception|convertrequestfailed|invalidrequest",
		says: []phrase{
			{"json exception|bad request error|unsupported params error|not found error|jinja|template error|roles must alternate|no tool calls but"},
			{
				"param|field|messages|role |schema|image|prefill|tool choice|response format|max tokens",
				"invalid |unsupported|not supported|is required|are required|must |cannot have|incompatible|unknown format|not allowed",
			},
		},
		unless: serversOwn,
	},
	{
		name: "request is not JSON", class: Invalid, under: is(500),
		says: []phrase{{"cannot unmarshal|expecting value|expecting property name|expecting delimiter|unterminated string|invalid json"}},
		// A gateway's parser also reads its upstream's reply.
		unless: serversOwn + "|response|upstream|litellm|provider|chunk|output",
	},
}
