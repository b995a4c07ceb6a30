package config

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/retrywise-go/retrywise/internal/redact"
)

// A decoder fills the structs of file.go from the library's tree of nodes. The library's own decoding
// would not name the setting at fault, and would quote its value.
//
// A field's tag is its name, and then "required", or "positive" for a number that must not be 0. No
// number may be negative. A struct with a check method is checked once it is filled.
type decoder struct {
	file   string
	lines  map[string]int // by each setting's full name
	values int
}

// maxValues bounds what aliases can multiply a file into.
const maxValues = 100_000

var errTooMany = errors.New("with its aliases, the file has too many values; the most is 100,000")

func (d *decoder) document(data []byte, into *file) error {
	var doc, second yaml.Node
	stream := yaml.NewDecoder(bytes.NewReader(data))
	err := stream.Decode(&doc)
	if err == nil {
		err = stream.Decode(&second)
	}
	switch {
	case err != nil && err != io.EOF:
		return fmt.Errorf("%s: not valid YAML or JSON, in which only spaces may indent: %s", d.file, strings.TrimPrefix(err.Error(), "yaml: "))
	case len(second.Content) > 0 && !isNull(second.Content[0]):
		return &Error{File: d.file, Line: second.Line, Err: errors.New("a second document starts here; remove the ---")}
	case len(doc.Content) == 0:
		return nil
	}
	d.lines[""] = doc.Content[0].Line
	return d.value(doc.Content[0], "", reflect.ValueOf(into).Elem())
}

// fault places err at the named setting. It is nil if err is.
func (d *decoder) fault(name string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{File: d.file, Line: d.lines[name], Name: redact.Printable(redact.Credentials(name)), Err: err}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func followed(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (d *decoder) value(n *yaml.Node, name string, v reflect.Value) error {
	if d.values++; d.values > maxValues {
		return d.fault(name, errTooMany)
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	n = followed(n)
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case isText:
	case kind == reflect.Struct, kind == reflect.Map:
		return d.section(n, name, v)
	case kind == reflect.Slice:
		return d.list(n, name, v)
	}
	return d.fault(name, scalar(n, v))
}

func (d *decoder) list(n *yaml.Node, name string, v reflect.Value) error {
	if n.Kind != yaml.SequenceNode && !isNull(n) {
		return d.fault(name, errors.New("must be a list"))
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		itemName := fmt.Sprintf("%s[%d]", name, i)
		d.lines[itemName] = item.Line
		if err := d.value(item, itemName, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func join(section, key string) string {
	if section == "" {
		return key
	}
	return section + "." + key
}

func (d *decoder) section(n *yaml.Node, name string, v reflect.Value) error {
	if v.Kind() == reflect.Map {
		v.Set(reflect.MakeMap(v.Type()))
	}
	given := map[string]bool{}
	if err := d.members(n, name, v, given, 0); err != nil || v.Kind() == reflect.Map {
		return err
	}
	for _, s := range settingsOf(v.Type()) {
		switch zero := v.FieldByIndex(s.index).IsZero(); {
		case zero && s.rule == "required" && !given[s.name]:
			return d.fault(name, fmt.Errorf("needs %s", s.name))
		case zero && s.rule == "positive" && given[s.name]:
			return d.fault(join(name, s.name), errors.New("must be above 0, or left out"))
		}
	}
	if c, ok := v.Addr().Interface().(interface{ check() error }); ok {
		return d.fault(name, c.check())
	}
	return nil
}

// maxMerges bounds a chain of "<<" keys, which can lead back to its own start.
const maxMerges = 16

// members sets those members of a mapping that are not yet given: first its own, then those that it merges.
func (d *decoder) members(n *yaml.Node, name string, v reflect.Value, given map[string]bool, merges int) error {
	if d.values += len(n.Content); d.values > maxValues || merges > maxMerges {
		return d.fault(name, errTooMany)
	}
	if n.Kind != yaml.MappingNode && !isNull(n) {
		return d.fault(name, errors.New(`must be a section, of lines such as "name: value"`))
	}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := followed(pair[0]), followed(pair[1])
		switch isMerge := key.ShortTag() == "!!merge"; {
		case isMerge && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case isMerge:
			merged = append(merged, value)
		case !given[key.Value]:
			given[key.Value], d.lines[join(name, key.Value)] = true, key.Line
			if err := d.member(key.Value, value, join(name, key.Value), v); err != nil {
				return err
			}
		case merges == 0:
			d.lines[join(name, key.Value)] = key.Line
			return d.fault(join(name, key.Value), errors.New("is set twice"))
		}
	}
	for _, m := range merged {
		if err := d.members(followed(m), name, v, given, merges+1); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) member(key string, n *yaml.Node, name string, section reflect.Value) error {
	if t := section.Type(); t.Kind() == reflect.Map {
		k, v := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		if err := scalar(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, k); err != nil {
			return d.fault(name, err)
		}
		err := d.value(n, name, v)
		section.SetMapIndex(k, v)
		return err
	}
	var known []string
	for _, s := range settingsOf(section.Type()) {
		if s.name == key {
			return d.value(n, name, section.FieldByIndex(s.index))
		}
		known = append(known, s.name)
	}
	return d.fault(name, fmt.Errorf("is not a setting; those here are %s", strings.Join(known, ", ")))
}

type setting struct {
	name, rule string
	index      []int
}

func settingsOf(t reflect.Type) (all []setting) {
	for _, f := range reflect.VisibleFields(t) {
		if name, rule, _ := strings.Cut(f.Tag.Get("setting"), ","); name != "" {
			all = append(all, setting{name, rule, f.Index})
		}
	}
	return all
}

func scalar(n *yaml.Node, v reflect.Value) error {
	switch {
	case n.Kind != yaml.ScalarNode:
		return errors.New("must be one value, not a list or a section")
	case isNull(n) || n.Value == "":
		return errors.New("has no value")
	}
	if text, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return text.UnmarshalText([]byte(n.Value))
	}
	switch v.Kind() {
	case reflect.String:
		if redact.Printable(n.Value) != n.Value {
			return errors.New("must be one line of text")
		}
		v.SetString(n.Value)
	case reflect.Bool:
		if n.Decode(v.Addr().Interface()) != nil {
			return errors.New("must be true or false")
		}
	default:
		return number(n.Value, v)
	}
	return nil
}

// maxNumber is exact as a float64.
const maxNumber = 1 << 53

// number reads decimals only, where YAML would take 010 for 8 and cut 1.5 to 1.
func number(text string, v reflect.Value) error {
	x, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case err != nil || math.IsNaN(x):
		return errors.New("must be a number, with no unit or comma")
	case x < 0:
		return errors.New("must not be negative")
	case x > maxNumber, v.CanInt() && v.OverflowInt(int64(x)):
		return errors.New("is too large")
	case v.CanFloat():
		v.SetFloat(x)
	case x != math.Trunc(x):
		return errors.New("must be a whole number")
	default:
		v.SetInt(int64(x))
	}
	return nil
}
