package checkpoint

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"unicode/utf8"

	"github.com/retrywise-go/retrywise/internal/jsonscan"
)

// rawText holds a string that is not UTF-8, such as a tool's output that was cut inside a character.
type rawText struct {
	Bytes []byte `json:"not_utf8"`
}

// Encode returns a step's result as JSON, or an error if [Decode] would not give it back as it is.
func Encode[T any](result T) ([]byte, error) {
	s, isText := any(&result).(*string)
	if isText && !utf8.ValidString(*s) {
		return json.Marshal(rawText{[]byte(*s)})
	}
	data, err := json.Marshal(&result)
	if err != nil || isText { // valid text always reads back
		return data, err
	}
	back, err := Decode[T](data)
	if err != nil {
		return nil, err
	}
	if path, ok := difference(reflect.ValueOf(&result).Elem(), reflect.ValueOf(&back).Elem()); ok {
		return nil, fmt.Errorf("result%s would read back from JSON as another value", path)
	}
	return data, nil
}

// Decode reads a saved result. A field that T no longer has is an error, since it would be lost.
func Decode[T any](data []byte) (T, error) {
	var result T
	switch s, isText := any(&result).(*string); {
	case isText && bytes.HasPrefix(data, []byte("{")):
		raw, err := Decode[rawText](data)
		*s = string(raw.Bytes)
		return result, err
	case isText && isQuoted(data): // a Decoder takes longer than all the rest of a replay
		*s = string(jsonscan.Text(data))
		return result, nil
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	err := d.Decode(&result)
	return result, err
}

func isQuoted(data []byte) bool {
	return len(data) > 1 && data[0] == '"' && data[len(data)-1] == '"' && jsonscan.Check(data) == jsonscan.Valid
}

// difference returns the path to the first place where a and b differ. An empty collection is the
// same as a nil one.
func difference(a, b reflect.Value) (string, bool) {
	if !a.IsValid() || !b.IsValid() {
		return "", a.IsValid() != b.IsValid()
	}
	if a.Type() != b.Type() {
		return "", true
	}
	if same, ok := sameByOwnEncoding(a, b); ok {
		return "", !same
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return difference(a.Elem(), b.Elem())
	case reflect.Struct:
		for i := range a.NumField() {
			if path, ok := difference(a.Field(i), b.Field(i)); ok {
				return "." + a.Type().Field(i).Name + path, true
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		if a.Len() != b.Len() {
			return "", true
		}
		for key, member := range a.Seq2() {
			if path, ok := difference(member, element(b, key)); ok {
				return "[…]" + path, true
			}
		}
	case reflect.Func:
		return "", !a.IsNil() || !b.IsNil()
	default:
		return "", !a.Equal(b)
	}
	return "", false
}

func element(collection, key reflect.Value) reflect.Value {
	if collection.Kind() == reflect.Map {
		return collection.MapIndex(key)
	}
	return collection.Index(int(key.Int()))
}

// sameByOwnEncoding compares values of a type that writes and reads itself, such as time.Time,
// whose private state need not be equal. It reports false for any other type, and for a struct
// with exported fields, whose methods may belong to a type that it embeds.
func sameByOwnEncoding(a, b reflect.Value) (same, ok bool) {
	t := a.Type()
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			if field.IsExported() {
				return false, false
			}
		}
	}
	p := reflect.PointerTo(t)
	if !a.CanInterface() || !p.Implements(reflect.TypeFor[json.Unmarshaler]()) && !p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return false, false
	}
	encode := func(v reflect.Value) []byte {
		held := reflect.New(t)
		held.Elem().Set(v)
		data, _ := json.Marshal(held.Interface()) // it has just been encoded once
		return data
	}
	return bytes.Equal(encode(a), encode(b)), true
}
