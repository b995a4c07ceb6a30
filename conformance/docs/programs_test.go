package docs_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const here = "github.com/retrywise-go/retrywise/conformance/docs/"

var update = flag.Bool("update", false, "write the programs' output into the pages")

var (
	// A program is a file with a main function, and the console block that comes next shows its runs.
	programAndRuns = regexp.MustCompile("(?ms)^```go\n(package main\n[^`]*?^func main\\(\\).*?)^```\n(?:\n```console\n(.*?)^```)?")
	askFile        = regexp.MustCompile("(?ms)^```go\n(package main\n[^`]*?^func ask\\(.*?)^```")
	command        = regexp.MustCompile(`(?m)^\$ go run \.(.*)\n`)
	// Dates and measured times differ from run to run, and so does the padding of their columns.
	varying = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z|\b[\d.]+(ns|µs|ms|s)\b`)
)

// A program is one that a page tells its reader to save as main.go, beside the guide's ask.go.
type program struct {
	page, code, position string
	runs                 string // the commands, each followed by its output
}

func programs(t *testing.T, texts map[string]string) (found []program) {
	// A fixed order lets Go's build cache serve the next run.
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		text := texts[name]
		for _, m := range programAndRuns.FindAllStringSubmatchIndex(text, -1) {
			p := program{page: name, code: text[m[2]:m[3]], position: position(name, text, m[2])}
			if m[4] < 0 || !command.MatchString(text[m[4]:m[5]]) {
				t.Fatalf("%s: the program is not followed by its output", p.position)
			}
			p.runs = text[m[4]:m[5]]
			found = append(found, p)
		}
	}
	return found
}

// chooser runs one program. In virtual time it need not wait, and a busy machine cannot change its output.
const chooser = `package main
import ("os"; "testing"; "testing/synctest")
%s
func main() {
	program := map[string]func(){%s}[os.Getenv("PROGRAM")]
	if os.Getenv("REAL_TIME") == "true" {
		program()
		return
	}
	testing.Main(nil, []testing.InternalTest{{F: func(t *testing.T) {
		synctest.Test(t, func(*testing.T) { program(); os.Exit(0) })
	}}}, nil, nil)
}`

// oneBinary builds all the programs into one binary, since a link takes seconds.
func oneBinary(t *testing.T, all []program, ask string) string {
	// ask.go is compiled once, because each package that names the SDK's types takes a second.
	files := map[string]string{"sdk/ask.go": strings.NewReplacer("package main\n", "package sdk\n", "func ask(", "func Ask(").Replace(ask)}
	var imports, mains strings.Builder
	for i, p := range all {
		name := fmt.Sprint("program", i)
		rename := strings.NewReplacer("package main\n", "package "+name+"\n", "func main()", "func Main()")
		files[name+"/main.go"] = "//line " + p.position + "\n" + rename.Replace(p.code)
		files[name+"/ask.go"] = fmt.Sprintf("package %s\nimport %q\nvar ask = sdk.Ask\n", name, here+"sdk")
		fmt.Fprintf(&imports, "import %q\n", here+name)
		fmt.Fprintf(&mains, "%q: %s.Main,\n", p.position, name)
	}
	files["programs/main.go"] = fmt.Sprintf(chooser, &imports, &mains)
	binary := filepath.Join(t.TempDir(), "programs.exe")
	if out, err := build(t, files, "-buildvcs=false", "-gcflags="+here+"...=-N -l", "-ldflags=-s -w", "-o", binary, "./programs"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

// run gives the console block that a reader would get, in an empty folder.
func (p program) run(t *testing.T, binary string) string {
	var console strings.Builder
	dir := t.TempDir()
	for _, m := range command.FindAllStringSubmatch(p.runs, -1) {
		cmd := exec.CommandContext(t.Context(), binary, strings.Fields(m[1])...)
		cmd.Dir, cmd.Env = dir, []string{"PROGRAM=" + p.position, fmt.Sprint("REAL_TIME=", *update)}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("%s: %v", p.position, err)
		}
		console.WriteString(m[0] + string(out))
	}
	return console.String()
}

func steady(console string) string {
	return strings.Join(strings.Fields(varying.ReplaceAllString(console, "TIME")), " ")
}

func TestProgramsPrintWhatThePagesShow(t *testing.T) {
	texts := pages(t)
	all, ask := programs(t, texts), askFile.FindStringSubmatch(texts[root+"/docs/guide.md"])
	if len(all) == 0 || ask == nil {
		t.Fatal("found no programs, or no ask.go in the guide")
	}
	binary := oneBinary(t, all, ask[1])
	for _, p := range all {
		got := p.run(t, binary)
		switch {
		case steady(got) == steady(p.runs):
		case *update:
			before, after, _ := strings.Cut(texts[p.page], p.code)
			texts[p.page] = before + p.code + strings.Replace(after, p.runs, got, 1)
			if err := os.WriteFile(p.page, []byte(texts[p.page]), 0o600); err != nil {
				t.Fatal(err)
			}
		default:
			t.Errorf("%s shows\n%s\nbut prints\n%s", p.position, p.runs, got)
		}
	}
	t.Logf("ran %d programs", len(all))
}
