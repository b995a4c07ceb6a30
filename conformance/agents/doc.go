// Package agents runs one suite of agents under langchaingo, eino, genkit and fantasy.
//
// It is a module of its own, because fantasy does not compile with the openai-go that the other tests
// use, nor genkit with the jsonschema that fantasy asks for.
package agents
