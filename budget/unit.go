package budget

// A Unit is something that providers have a rate for.
type Unit uint8

// The kinds of token, whose rates are in US dollars for a million.
const (
	Input Unit = iota
	Output
	CacheRead
	CacheWrite
	Reasoning
	HourCacheWrite // a part of CacheWrite that is kept for an hour
	AudioInput     // not counting CachedAudio
	ImageInput     // not counting CachedImage
	CachedAudio    // a part of CacheRead
	CachedImage    // a part of CacheRead
	AudioOutput
	ImageOutput

	// The rates of the rest are in US dollars for one.

	Requests
	Images
	Pixels
	Seconds // of audio or video
	Characters
	Queries // of a reranker
	Pages
	AnnotatedPages
	Searches      // of the web, with the usual amount of context
	SmallSearches // with less context
	LargeSearches // with more
	FileSearches
	CodeSessions

	numUnits
)

// units gives each unit's name, its fields in LiteLLM's file, and the wider unit that it is a part
// of, whose rate it has if it has none of its own. A wider unit comes before its parts.
var units = [numUnits]struct {
	name   string
	fields []string
	partOf Unit
}{
	Input:          {"Input", []string{"input_cost_per_token"}, Input},
	Output:         {"Output", []string{"output_cost_per_token"}, Output},
	CacheRead:      {"CacheRead", []string{"cache_read_input_token_cost", "input_cost_per_token_cache_hit"}, Input},
	CacheWrite:     {"CacheWrite", []string{"cache_creation_input_token_cost"}, Input},
	Reasoning:      {"Reasoning", []string{"output_cost_per_reasoning_token"}, Output},
	HourCacheWrite: {"HourCacheWrite", []string{"cache_creation_input_token_cost_above_1hr"}, CacheWrite},
	AudioInput:     {"AudioInput", []string{"input_cost_per_audio_token"}, Input},
	ImageInput:     {"ImageInput", []string{"input_cost_per_image_token"}, Input},
	CachedAudio:    {"CachedAudio", []string{"cache_read_input_audio_token_cost", "cache_read_input_token_cost_per_audio_token"}, CacheRead},
	CachedImage:    {"CachedImage", []string{"cache_read_input_image_token_cost"}, CacheRead},
	AudioOutput:    {"AudioOutput", []string{"output_cost_per_audio_token"}, Output},
	ImageOutput:    {"ImageOutput", []string{"output_cost_per_image_token"}, Output},

	Requests:       {"Requests", []string{"input_cost_per_request"}, Requests},
	Images:         {"Images", []string{"output_cost_per_image", "input_cost_per_image"}, Images},
	Pixels:         {"Pixels", []string{"output_cost_per_pixel", "input_cost_per_pixel"}, Pixels},
	Seconds:        {"Seconds", []string{"output_cost_per_video_per_second", "output_cost_per_second", "input_cost_per_second"}, Seconds},
	Characters:     {"Characters", []string{"input_cost_per_character"}, Characters},
	Queries:        {"Queries", []string{"input_cost_per_query"}, Queries},
	Pages:          {"Pages", []string{"ocr_cost_per_page"}, Pages},
	AnnotatedPages: {"AnnotatedPages", []string{"annotation_cost_per_page"}, AnnotatedPages},
	Searches:       {"Searches", []string{"search_context_size_medium"}, Searches},
	SmallSearches:  {"SmallSearches", []string{"search_context_size_low"}, Searches},
	LargeSearches:  {"LargeSearches", []string{"search_context_size_high"}, Searches},
	FileSearches:   {"FileSearches", []string{"file_search_cost_per_1k_calls"}, FileSearches},
	CodeSessions:   {"CodeSessions", []string{"code_interpreter_cost_per_session"}, CodeSessions},
}

// String returns the name of the unit's constant.
func (u Unit) String() string {
	if u >= numUnits {
		return "an unknown unit"
	}
	return units[u].name
}

// IsToken reports whether u is a kind of token.
func (u Unit) IsToken() bool { return u < Requests }

// side returns the widest unit that u is a part of, which for tokens is Input or Output.
func (u Unit) side() Unit { return units[units[u].partOf].partOf }
