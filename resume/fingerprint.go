package resume

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"
)

// A Fingerprint is the SHA-256 of an input in canonical form.
type Fingerprint [sha256.Size]byte

// String returns the fingerprint in hexadecimal.
func (f Fingerprint) String() string { return hex.EncodeToString(f[:]) }

// FingerprintOf returns the fingerprint of any input. It reads a value much as encoding/json
// would, so a struct, a map and a json.RawMessage with the same content agree, whatever the order
// of their keys; so do two strings that hold the same JSON object. Unlike encoding/json, it also
// reads unexported fields, so that different inputs never look alike. It leaves out fields that
// are zero, so adding a field changes no fingerprint, and fields tagged `json:"-"`: tag a
// credential that way. A function, a channel or a cycle is an error.
func FingerprintOf(input any) (f Fingerprint, err error) {
	hash := func(text []byte) { f = sha256.Sum256(text) }
	// A text is read as JSON only at the top, where it is a tool's arguments or a request's body.
	// Further in, a text is content, and its spacing matters.
	err = errNotJSON
	if text := objectText(input); text != nil {
		err = rewrite(text, 1, false, hash)
	}
	if errors.Is(err, errNotJSON) {
		var text []byte
		text, err = canonical(make([]byte, 0, 256), reflect.ValueOf(input), 0)
		hash(text)
	}
	if err != nil {
		return Fingerprint{}, fmt.Errorf("retrywise: cannot fingerprint the input: %w", err)
	}
	return f, nil
}

// objectText returns input if it is a text that begins as a JSON object does, and otherwise nil.
func objectText(input any) (text []byte) {
	switch v := reflect.ValueOf(input); {
	case v.Kind() == reflect.String && strings.HasPrefix(strings.TrimSpace(v.String()), "{"):
		text = []byte(v.String())
	case isBytes(v):
		text = v.Bytes()
	}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil
	}
	switch reflect.New(reflect.TypeOf(input)).Interface().(type) {
	case *json.Number, json.Marshaler, encoding.TextMarshaler: // it has an encoding of its own
		return nil
	}
	return text
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}

const maxDepth = 1000

var errTooDeep = errors.New("it refers to itself, or is nested too deeply")

// canonical appends the one text that stands for v. Stored keys depend on it, so it must not change.
func canonical(b []byte, v reflect.Value, depth int) ([]byte, error) {
	if depth++; depth > maxDepth {
		return nil, errTooDeep
	}
	if !v.IsValid() {
		return append(b, "null"...), nil
	}
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		if v.IsNil() {
			return append(b, "null"...), nil
		}
		return canonical(b, v.Elem(), depth)
	}
	v = addressable(v)
	if embedsEncoding(v.Type()) {
		return canonicalObject(b, v, depth)
	}
	switch x := v.Addr().Interface().(type) {
	case *json.Number:
		return append(b, *x...), nil
	case *time.Time:
		return strconv.AppendQuote(b, x.UTC().Format(time.RFC3339Nano)), nil
	case json.Marshaler:
		text, err := x.MarshalJSON()
		if err != nil {
			return nil, err
		}
		err = rewrite(text, depth, true, func(text []byte) { b = append(b, text...) })
		return b, err
	case encoding.TextMarshaler:
		text, err := x.MarshalText()
		return strconv.AppendQuote(b, string(text)), err
	}
	switch {
	case v.Kind() == reflect.String:
		return appendQuoted(b, v.String()), nil
	case v.Kind() == reflect.Bool:
		return strconv.AppendBool(b, v.Bool()), nil
	case v.CanInt():
		return strconv.AppendInt(b, v.Int(), 10), nil
	case v.CanUint():
		return strconv.AppendUint(b, v.Uint(), 10), nil
	case v.CanFloat():
		return strconv.AppendFloat(b, v.Float(), 'f', -1, v.Type().Bits()), nil
	case isBytes(v):
		return appendQuoted(b, string(v.Bytes())), nil
	case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
		return canonicalList(b, v, depth)
	case v.Kind() == reflect.Map || v.Kind() == reflect.Struct:
		return canonicalObject(b, v, depth)
	}
	return nil, fmt.Errorf("it holds a %s; tag that field `json:\"-\"`, or give the step a Key", v.Type())
}

// appendQuoted is strconv.AppendQuote, which is slow enough to be worth sparing the plain runs of a text.
func appendQuoted(b []byte, s string) []byte {
	b = append(slices.Grow(b, len(s)+len(s)/8+2), '"')
	for text := []byte(s); len(text) > 0; {
		n := plainPrefix(text)
		if b, text = append(b, text[:n]...), text[n:]; len(text) == 0 {
			break
		}
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			b = append(b, `\n`...)
		case r == '"', r == '\\':
			b = append(b, '\\', text[0])
		case r == utf8.RuneError && size == 1:
			b = hex.AppendEncode(append(b, `\x`...), text[:1])
		default:
			b = appendRune(b, r)
		}
		text = text[size:]
	}
	return append(b, '"')
}

// embedsEncoding reports whether t may have been lent its encoding by one of its fields, such as an
// embedded time.Time. That encoding leaves out the others.
func embedsEncoding(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return false
	}
	for field := range t.Fields() {
		if !field.Anonymous {
			continue
		}
		for _, embedded := range [...]reflect.Type{field.Type, reflect.PointerTo(field.Type)} {
			if embedded.Implements(reflect.TypeFor[json.Marshaler]()) || embedded.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
				return true
			}
		}
	}
	return false
}

// addressable returns v as a value whose methods can be called, even from an unexported field.
func addressable(v reflect.Value) reflect.Value {
	if v.CanAddr() {
		return reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
	}
	p := reflect.New(v.Type()).Elem()
	p.Set(v)
	return p
}

func canonicalList(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
	b = append(b, '[')
	for i := range v.Len() {
		if b, err = canonical(b, v.Index(i), depth); err != nil {
			return nil, err
		}
		b = append(b, ',')
	}
	return append(b, ']'), nil
}

func canonicalObject(b []byte, v reflect.Value, depth int) (_ []byte, err error) {
	members := map[string]reflect.Value{}
	if v.Kind() == reflect.Map {
		for k, member := range v.Seq2() {
			key, err := canonical(nil, k, depth)
			if err != nil {
				return nil, err
			}
			members[string(key)] = member
		}
	} else {
		for field, member := range v.Fields() {
			tag := field.Tag.Get("json")
			name, _, _ := strings.Cut(tag, ",")
			if tag == "-" || member.IsZero() {
				continue
			}
			key := string(appendQuoted(nil, cmp.Or(name, field.Name)))
			if _, taken := members[key]; taken {
				key = strconv.Quote(field.Name)
			}
			members[key] = addressable(member)
		}
	}
	b = append(b, '{')
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if b, err = canonical(append(append(b, key...), ':'), members[key], depth); err != nil {
			return nil, err
		}
		b = append(b, ',')
	}
	return append(b, '}'), nil
}
