package wire

import "testing"

func TestMarksComeFromNamesAndValuesButNotFromText(t *testing.T) {
	for doc, want := range map[string]marks{
		`{"image_url" : {"detail":"low"}}`:              markLink,
		`{"type":"image_url"}`:                          0,
		`{"fileUri":"x"}`:                               markLink | markSound,
		`{"id":"x","call_id":"y"}`:                      markID,
		`{"type":"input_audio"}`:                        markInputAudio | markSound,
		`{"mimeType":"video/mp4"}`:                      markSound,
		`{"text":"a \\","ttl":"1h"}`:                    markHour,
		`{"text":"{\"url\":\"audio\",\"ttl\":\"1h\"}"}`: 0,
		`{"cache_control" : {"ttl" : "1h"}}`:            markCache | markHour,
		`{"cache_control":null,"ttl":"5m"}`:             0,
		`{"a":"url",":":"b"}`:                           0,
		`{"":"","a":"cut`:                               0,
	} {
		if got := marksIn([]byte(doc)); got != want {
			t.Errorf("marksIn(%s) = %05b, want %05b", doc, got, want)
		}
	}
}

func FuzzMarks(f *testing.F) {
	f.Add([]byte(`{"url":"\\\"","1h"`))
	f.Fuzz(func(t *testing.T, doc []byte) {
		// Text that is quoted as one string names no member.
		if found := marksIn(jsonString(string(doc))); found&(markLink|markID) != 0 {
			t.Fatalf("%q has the marks %05b", doc, found)
		}
		marksIn(doc) // it must not panic
	})
}
