package wire

// endpoints gives the effect of each POST in openai-go, anthropic-sdk-go, genai, go-openai,
// bedrockruntime and langchaingo's clients, and of those that other providers add to their formats.
// It is searched in order, so the model calls come first.
//
// A POST with no row is a write that starts no billed work. In those SDKs that is every change to
// agents, assistants, certificates, containers, conversations, corpora, credentials, environments,
// files, keys, memories, organizations, skills, threads, tunnels, uploads, vaults, vector stores,
// voices and webhooks, and every cancellation. So is each PUT, PATCH and DELETE.
var endpoints = []Endpoint{
	// Model calls in a format that this package reads.
	{suffix: "/chat/completions", Effect: Generates, format: OpenAIChat},
	{suffix: "/messages", Effect: Generates, format: Anthropic, common: true},
	{suffix: "/responses", Effect: Generates, format: OpenAIResponses, common: true},
	{suffix: "/fim/completions", Effect: Generates, format: OpenAICompletions},
	{suffix: "/completions", Effect: Generates, format: OpenAICompletions},
	{suffix: "/api/chat", Effect: Generates, format: OllamaChat},
	{suffix: "/api/generate", Effect: Generates, format: OllamaGenerate},
	{suffix: "/api/embed", Effect: Generates, format: OllamaEmbed},
	{suffix: "/api/embeddings", Effect: Generates, format: OllamaEmbed},
	{suffix: "/embeddings", Effect: Generates, format: OpenAIEmbeddings},
	{suffix: ":generateContent", Effect: Generates, format: Gemini},
	{suffix: ":streamGenerateContent", Effect: Generates, format: Gemini, streams: true},
	{suffix: ":embedContent", Effect: Generates, format: GeminiEmbed},
	{suffix: ":batchEmbedContents", Effect: Generates, format: GeminiEmbed},
	{suffix: ":predict", within: "embedding", Effect: Generates, format: GeminiEmbed},
	{suffix: "/interactions", Effect: Generates, format: Interactions, common: true},
	{suffix: "chatcompletion_v2", Effect: Generates, format: OpenAIChat}, // MiniMax
	{suffix: "/count-tokens:rawPredict", Effect: Reads},                  // Claude on Vertex
	{suffix: ":rawPredict", within: "/publishers/mistralai/", Effect: Generates, format: OpenAIChat},
	{suffix: ":streamRawPredict", within: "/publishers/mistralai/", Effect: Generates, format: OpenAIChat, streams: true},
	{suffix: ":rawPredict", within: "/publishers/ai21/", Effect: Generates, format: OpenAIChat},
	{suffix: ":streamRawPredict", within: "/publishers/ai21/", Effect: Generates, format: OpenAIChat, streams: true},
	{suffix: ":rawPredict", within: "/models/", Effect: Generates, format: Anthropic},
	{suffix: ":streamRawPredict", within: "/models/", Effect: Generates, format: Anthropic, streams: true},
	{suffix: "/converse", within: "/model/", Effect: Generates, format: BedrockConverse},
	{suffix: "/converse-stream", within: "/model/", Effect: Generates, format: BedrockConverse, streams: true},
	{suffix: "/invoke", within: "embed", Effect: Generates, format: BedrockEmbed},
	{suffix: "/invoke", within: "/model/", Effect: Generates, format: BedrockInvoke},
	{suffix: "/invoke-with-response-stream", within: "/model/", Effect: Generates, format: BedrockInvoke, streams: true},

	// Token counts.
	{suffix: "/messages/count_tokens", Effect: Reads},
	{suffix: "/responses/input_tokens", Effect: Reads},
	{suffix: "/count-tokens", within: "/model/", Effect: Reads},
	{suffix: ":countTokens", Effect: Reads},
	{suffix: ":computeTokens", Effect: Reads},
	{suffix: ":countTextTokens", Effect: Reads},
	{suffix: ":countMessageTokens", Effect: Reads},
	{suffix: "/tokenize", Effect: Reads, proof: "model"},
	{suffix: "/detokenize", Effect: Reads, proof: "tokens"},
	{suffix: "/tokenize-text", Effect: Reads, proof: "model"},   // xAI
	{suffix: "/tokenizers/estimate-token-count", Effect: Reads}, // Kimi

	// Checks and look-ups.
	{suffix: "/moderations", Effect: Reads, proof: "input"},
	{suffix: "/content_provenance_checks", Effect: Reads},
	{suffix: "/graders/validate", within: "/fine_tuning", Effect: Reads},
	{suffix: "/plugin_marketplaces/validate_archive", Effect: Reads},
	{suffix: "/plugin_marketplaces/validate_repository", Effect: Reads},
	{suffix: ":validateReinforcementTuningReward", Effect: Reads},
	{suffix: ":fetchPredictOperation", Effect: Reads},
	{suffix: ":query", within: "/corpora/", Effect: Reads},
	{suffix: "/search", within: "/vector_stores/", Effect: Reads},
	{suffix: "/api/show", Effect: Reads, proof: "model"}, // Ollama

	// Images and audio.
	{suffix: "/images/generations", Effect: Generates},
	{suffix: "/images/edits", Effect: Generates},
	{suffix: "/images/variations", Effect: Generates},
	{suffix: "/audio/speech", Effect: Generates},
	{suffix: "/audio/transcriptions", Effect: Generates},
	{suffix: "/audio/translations", Effect: Generates},
	{suffix: ":predict", within: "/models/", Effect: Generates}, // Imagen, Lyria

	// Other work that is billed, and answered in the reply.
	{suffix: "/responses/compact", Effect: Generates},
	{suffix: "/decisions", Effect: Generates, proof: "questions"},
	{suffix: "/graders/run", within: "/fine_tuning", Effect: Generates},
	{suffix: "/v1/edits", Effect: Generates, proof: "instruction"},
	{suffix: "/v1/complete", Effect: Generates, proof: "max_tokens_to_sample"}, // Anthropic's text completions
	{suffix: "/rerank", Effect: Generates, proof: "query"},
	{suffix: "/reranking", Effect: Generates, proof: "query"},
	{suffix: "/ocr", Effect: Generates, proof: "model"},
	{suffix: "/v1/chat", Effect: Generates, proof: "model"}, // Cohere
	{suffix: "/v2/chat", Effect: Generates, proof: "model"},
	{suffix: "/v1/embed", Effect: Generates, proof: "model"},
	{suffix: "/v2/embed", Effect: Generates, proof: "model"},
	{suffix: ":generateAnswer", Effect: Generates},
	{suffix: ":generateText", Effect: Generates},
	{suffix: ":generateMessage", Effect: Generates},
	{suffix: ":embedText", Effect: Generates},
	{suffix: ":batchEmbedText", Effect: Generates},
	{suffix: ":predict", within: "/endpoints/", Effect: Generates},
	{suffix: ":rawPredict", within: "/endpoints/", Effect: Generates},
	{suffix: ":streamRawPredict", within: "/endpoints/", Effect: Generates},
	{suffix: "/apply", within: "/guardrail/", Effect: Generates},
	{suffix: "/guardrail-checks/invoke", Effect: Generates},
	{suffix: "/invoke-with-bidirectional-stream", within: "/model/", Effect: Generates},

	// Writes that start billed work, which goes on after the reply.
	{suffix: "/messages/batches", Effect: Writes},
	{suffix: "/batches", Effect: Writes, proof: "input_file_id"},
	{suffix: ":batchGenerateContent", Effect: Writes},
	{suffix: ":asyncBatchEmbedContent", Effect: Writes},
	{suffix: "/batchPredictionJobs", Effect: Writes},
	{suffix: "/async-invoke", Effect: Writes, proof: "modelId"},
	{suffix: "/videos", Effect: Writes, proof: "prompt"},
	{suffix: "/videos/edits", Effect: Writes, proof: "prompt"},
	{suffix: "/videos/extensions", Effect: Writes, proof: "prompt"},
	{suffix: "/remix", within: "/videos/", Effect: Writes, proof: "prompt"},
	{suffix: ":predictLongRunning", Effect: Writes}, // Veo
	{suffix: "/fine_tuning/jobs", Effect: Writes},
	{suffix: "/fine-tunes", Effect: Writes, proof: "training_file"},
	{suffix: "/tuningJobs", Effect: Writes},
	{suffix: "/tunedModels", Effect: Writes},
	{suffix: "/cachedContents", Effect: Writes},
	{suffix: "/runs", within: "/threads", Effect: Writes, proof: "assistant_id"},
	{suffix: "/submit_tool_outputs", within: "/threads/", Effect: Writes},
	{suffix: "/agents/sessions", Effect: Writes, proof: "agent"},
	{suffix: "/events", within: "/sessions/", Effect: Writes, proof: "model"},
	{suffix: "/invocations", within: "/agents/automations/", Effect: Writes},
	{suffix: "/run", within: "/v1/deployments/", Effect: Writes, proof: "model"},
	{suffix: "/v1/dreams", Effect: Writes, proof: "model"},
	{suffix: "/executions", within: "/triggers/", Effect: Writes, proof: "model"},
	{suffix: "/realtime/calls", Effect: Writes},
	{suffix: "/live/sessions", Effect: Writes, proof: "session"},
}
