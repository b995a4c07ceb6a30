package wire

// endpoints gives the effect and the billing of each POST in openai-go, anthropic-sdk-go, genai, go-openai,
// bedrockruntime and langchaingo's clients, and of those that other providers add to their formats.
// It is searched in order, so the model calls come first.
//
// A POST with no row is a write that starts no billed work. In those SDKs that is every change to
// agents, assistants, certificates, containers, conversations, corpora, credentials, environments,
// files, keys, memories, organizations, skills, threads, tunnels, uploads, vaults, vector stores,
// voices and webhooks, and every cancellation. So is each PUT, PATCH and DELETE.
var endpoints = []Endpoint{
	// Model calls in a format that this package reads. Those with a billing may also name no model.
	{suffix: "/chat/completions", Effect: Generates, bills: textTokens, proof: "messages", format: OpenAIChat},
	{suffix: "/messages", Effect: Generates, bills: unbounded, format: Anthropic, common: true},
	{suffix: "/responses", Effect: Generates, bills: textTokens, proof: "max_output_tokens", format: OpenAIResponses, common: true},
	{suffix: "/fim/completions", Effect: Generates, format: OpenAICompletions},
	{suffix: "/agents/completions", Effect: Generates, bills: textTokens, proof: "agent_id", format: OpenAIChat}, // Mistral
	{suffix: "/completions", Effect: Generates, bills: textTokens, proof: "prompt", format: OpenAICompletions},
	{suffix: "/api/chat", Effect: Generates, format: OllamaChat},
	{suffix: "/api/generate", Effect: Generates, format: OllamaGenerate},
	{suffix: "/api/embed", Effect: Generates, format: OllamaEmbed},
	{suffix: "/api/embeddings", Effect: Generates, format: OllamaEmbed},
	{suffix: "/embeddings", Effect: Generates, bills: inputTokens, proof: "input", format: OpenAIEmbeddings},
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
	{suffix: "/images/generations", Effect: Generates, bills: images},
	{suffix: "/images/edits", Effect: Generates, bills: images},
	{suffix: "/images/variations", Effect: Generates, bills: images},
	{suffix: "/audio/speech", Effect: Generates, bills: speech},
	{suffix: "/audio/transcriptions", Effect: Generates, bills: transcription},
	{suffix: "/audio/translations", Effect: Generates, bills: transcription},
	{suffix: ":predict", within: "/models/", Effect: Generates, bills: images}, // Imagen, Lyria

	// Other work that is billed, and answered in the reply.
	{suffix: "/responses/compact", Effect: Generates, bills: textTokens},
	{suffix: "/decisions", Effect: Generates, bills: textTokens, proof: "questions"},
	{suffix: "/graders/run", within: "/fine_tuning", Effect: Generates, bills: unbounded},
	{suffix: "/v1/edits", Effect: Generates, bills: textTokens, proof: "instruction"},
	{suffix: "/v1/complete", Effect: Generates, bills: textTokens, proof: "max_tokens_to_sample"}, // Anthropic's text completions
	{suffix: "/rerank", Effect: Generates, bills: reranking, proof: "query"},
	{suffix: "/reranking", Effect: Generates, bills: reranking, proof: "query"},
	{suffix: "/ocr", Effect: Generates, bills: ocr, proof: "model"},
	{suffix: "/v1/chat", Effect: Generates, bills: textTokens, proof: "model"}, // Cohere
	{suffix: "/v2/chat", Effect: Generates, bills: textTokens, proof: "model"},
	{suffix: "/v1/embed", Effect: Generates, bills: inputTokens, proof: "model"},
	{suffix: "/v2/embed", Effect: Generates, bills: inputTokens, proof: "model"},
	{suffix: "/v1/generate", Effect: Generates, bills: textTokens, proof: "num_generations"},
	{suffix: "/v1/summarize", Effect: Generates, bills: textTokens, proof: "extractiveness"},
	{suffix: "/v1/classify", Effect: Generates, bills: perRequest, proof: "examples"},
	{suffix: "/multimodalembeddings", Effect: Generates, bills: inputTokens}, // Voyage
	{suffix: "/contextualizedembeddings", Effect: Generates, bills: inputTokens},
	{suffix: ":generateAnswer", Effect: Generates, bills: textTokens},
	{suffix: ":generateText", Effect: Generates, bills: textTokens},
	{suffix: ":generateMessage", Effect: Generates, bills: textTokens},
	{suffix: ":embedText", Effect: Generates, bills: inputTokens},
	{suffix: ":batchEmbedText", Effect: Generates, bills: inputTokens},
	{suffix: ":predict", within: "/endpoints/", Effect: Generates, bills: perRequest},
	{suffix: ":rawPredict", within: "/endpoints/", Effect: Generates, bills: perRequest},
	{suffix: ":streamRawPredict", within: "/endpoints/", Effect: Generates, bills: perRequest},
	{suffix: "/apply", within: "/guardrail/", Effect: Generates, bills: perRequest},
	{suffix: "/guardrail-checks/invoke", Effect: Generates, bills: perRequest},
	{suffix: "/invoke-with-bidirectional-stream", within: "/model/", Effect: Generates, bills: unbounded},

	// Writes that start billed work, which goes on after the reply.
	{suffix: "/messages/batches", Effect: Writes, bills: messageBatch},
	{suffix: "/batches", Effect: Writes, bills: unbounded, proof: "input_file_id"},
	{suffix: ":batchGenerateContent", Effect: Writes, bills: unbounded},
	{suffix: ":asyncBatchEmbedContent", Effect: Writes, bills: unbounded},
	{suffix: "/batch/jobs", Effect: Writes, bills: unbounded, proof: "input_files"},   // Mistral
	{suffix: "/v1/embed-jobs", Effect: Writes, bills: unbounded, proof: "dataset_id"}, // Cohere
	{suffix: "/model-invocation-job", Effect: Writes, bills: unbounded},               // Bedrock
	{suffix: "/batchPredictionJobs", Effect: Writes, bills: unbounded},
	{suffix: "/async-invoke", Effect: Writes, bills: unbounded, proof: "modelId"},
	{suffix: "/videos", Effect: Writes, bills: video, proof: "prompt"},
	{suffix: "/videos/edits", Effect: Writes, bills: unbounded, proof: "prompt"},
	{suffix: "/videos/extensions", Effect: Writes, bills: unbounded, proof: "prompt"},
	{suffix: "/remix", within: "/videos/", Effect: Writes, bills: unbounded, proof: "prompt"},
	{suffix: ":predictLongRunning", Effect: Writes, bills: video}, // Veo
	{suffix: "/fine_tuning/jobs", Effect: Writes, bills: unbounded},
	{suffix: "/fine-tunes", Effect: Writes, bills: unbounded, proof: "training_file"},
	{suffix: "/tuningJobs", Effect: Writes, bills: unbounded},
	{suffix: "/tunedModels", Effect: Writes, bills: unbounded},
	{suffix: "/cachedContents", Effect: Writes, bills: inputTokens},
	{suffix: "/runs", within: "/threads", Effect: Writes, bills: unbounded, proof: "assistant_id"},
	{suffix: "/submit_tool_outputs", within: "/threads/", Effect: Writes, bills: unbounded},
	{suffix: "/agents/sessions", Effect: Writes, bills: unbounded, proof: "agent"},
	{suffix: "/events", within: "/sessions/", Effect: Writes, bills: unbounded, proof: "model"},
	{suffix: "/invocations", within: "/agents/automations/", Effect: Writes, bills: unbounded},
	{suffix: "/run", within: "/v1/deployments/", Effect: Writes, bills: unbounded, proof: "model"},
	{suffix: "/v1/dreams", Effect: Writes, bills: unbounded, proof: "model"},
	{suffix: "/executions", within: "/triggers/", Effect: Writes, bills: unbounded, proof: "model"},
	{suffix: "/realtime/calls", Effect: Writes, bills: unbounded},
	{suffix: "/live/sessions", Effect: Writes, bills: unbounded, proof: "session"},
}
