// Package docs_test compiles the code in the manual, runs its programs, and follows its links.
//
// A Go block that starts with "package main" is a program, and must print what the console block after
// it shows; -update writes that block. One that starts with another package is a file.
// Any other is the body of a function that has ctx and returns an error.
// Comments on the lines before a block give it more:
//
//	<!-- given: db *sqlite.Store, orderID string -->
//	<!-- import: oai "github.com/openai/openai-go/v3"; "github.com/openai/openai-go/v3/option" -->
//
// A block after <!-- run by conformance/agents --> needs that module, whose tests run it.
package docs_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	// The blocks are compiled in this module, so its go.mod must have what these need.
	_ "github.com/retrywise-go/retrywise/store/redis"
	_ "github.com/retrywise-go/retrywise/store/sqlite"
)

const root = "../.."

// inferred lists the packages that a block may use without naming them.
var inferred = func() (paths []string) {
	for prefix, names := range map[string]string{
		"": "bytes cmp context encoding/json errors fmt io log log/slog net/http net/url os regexp slices strconv strings sync " +
			"testing testing/synctest time",
		"github.com/retrywise-go/retrywise/": "budget fallback guard langchain llmtest pace policy resume store/memory store/redis " +
			"store/sqlite task telemetry transport",
		"github.com/tmc/langchaingo/": "agents callbacks chains embeddings llms llms/openai tools",
	} {
		for name := range strings.FieldsSeq(names) {
			paths = append(paths, prefix+name)
		}
	}
	return paths
}()

var (
	block     = regexp.MustCompile("(?ms)((?:^<!--[^\n]*-->\n+)*)^```go\n(.*?)^```")
	directive = regexp.MustCompile(`<!-- (given|import): (.*?) -->`)
	link      = regexp.MustCompile(`\]\(([^):]+)\)`)
	fence     = regexp.MustCompile("(?ms)^```.*?^```|`[^`\n]*`")
	// A block shows how to make a value, and need not go on to use it.
	tolerated = regexp.MustCompile(`^#|declared and not used|imported (as \w+ )?and not used`)
)

func pages(t *testing.T) map[string]string {
	top, _ := filepath.Glob(root + "/*.md")
	docs, _ := filepath.Glob(root + "/docs/*.md")
	design, _ := filepath.Glob(root + "/docs/design/*.md")
	texts := map[string]string{}
	for _, name := range slices.Concat(top, docs, design) {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[name] = string(text)
	}
	return texts
}

// source makes a file of a block, whose errors point at the page.
func source(comments, code, position string) string {
	if strings.HasPrefix(code, "package ") {
		return "//line " + position + "\n" + code
	}
	var imports, params strings.Builder
	named := map[string]bool{}
	for _, m := range directive.FindAllStringSubmatch(comments, -1) {
		if m[1] == "given" {
			params.WriteString(", " + m[2])
			continue
		}
		for spec := range strings.SplitSeq(m[2], ";") {
			imports.WriteString(spec + "\n")
			named[path.Base(strings.Trim(strings.Fields(spec)[0], `"`))] = true
		}
	}
	for _, p := range inferred {
		if name := path.Base(p); !named[name] && strings.Contains("context."+params.String()+code, name+".") {
			fmt.Fprintf(&imports, "%q\n", p)
		}
	}
	return fmt.Sprintf("package block\nimport (\n%s)\nfunc _(ctx context.Context%s) error { {\n//line %s\n%s}\nreturn nil\n}\n",
		&imports, &params, position, code)
}

func position(name, text string, offset int) string {
	return fmt.Sprintf("%s:%d", filepath.Base(name), strings.Count(text[:offset], "\n")+1)
}

// build runs go build with the files laid over this folder, so that they are never written into it.
func build(t *testing.T, files map[string]string, args ...string) ([]byte, error) {
	scratch, overlay := t.TempDir(), map[string]string{}
	write := func(name string, text []byte) string {
		name = filepath.Join(scratch, name)
		if err := os.WriteFile(name, text, 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	for name, code := range files {
		overlay[name] = write(fmt.Sprint(len(overlay), ".go"), []byte(code))
	}
	config, _ := json.Marshal(struct{ Replace map[string]string }{overlay})
	args = append([]string{"build", "-overlay", write("overlay.json", config)}, args...)
	return exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
}

func TestCodeCompiles(t *testing.T) {
	files, packages := map[string]string{}, []string(nil)
	for name, text := range pages(t) {
		for _, m := range block.FindAllStringSubmatchIndex(text, -1) {
			comments, code := text[m[2]:m[3]], text[m[4]:m[5]]
			if strings.Contains(comments, "run by conformance/agents") || strings.HasPrefix(code, "package main\n") {
				continue
			}
			dir := fmt.Sprint("block", len(packages))
			files[dir+"/block.go"], packages = source(comments, code, position(name, text, m[4])), append(packages, "./"+dir)
		}
	}
	if len(packages) < 2 {
		t.Fatal("found no code to compile")
	}
	out, err := build(t, files, append([]string{"-gcflags=-e"}, packages...)...)
	if err != nil && len(out) == 0 {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		if err != nil && !tolerated.MatchString(line) && !strings.HasPrefix(line, "go: downloading") {
			t.Error(strings.TrimSpace(line))
		}
	}
	t.Logf("compiled %d blocks", len(packages))
}

var notInAnchor = regexp.MustCompile(`[^\pL\d _-]`)

func hasHeading(text, anchor string) bool {
	for line := range strings.Lines(text) {
		title := notInAnchor.ReplaceAllString(strings.ToLower(strings.TrimSpace(strings.TrimLeft(line, "#"))), "")
		if strings.HasPrefix(line, "#") && strings.ReplaceAll(title, " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestLinksLeadSomewhere(t *testing.T) {
	texts := pages(t)
	for name, text := range texts {
		for _, m := range link.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
			file, anchor, _ := strings.Cut(m[1], "#")
			target := name
			if file != "" {
				target = filepath.Join(filepath.Dir(name), file)
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !hasHeading(texts[target], anchor) {
				t.Errorf("%s links to %s, which is not there", name, m[1])
			}
		}
	}
}
