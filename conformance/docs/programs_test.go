package docs_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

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
	for name, text := range texts {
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

// oneBinary builds all the programs into one binary, since a link takes seconds. PROGRAM chooses which runs.
func oneBinary(t *testing.T, all []program, ask string) string {
	files := map[string]string{}
	var imports, mains strings.Builder
	for i, p := range all {
		name := fmt.Sprint("program", i)
		rename := strings.NewReplacer("package main\n", "package "+name+"\n", "func main()", "func Main()")
		files[name+"/main.go"] = "//line " + p.position + "\n" + rename.Replace(p.code)
		files[name+"/ask.go"] = rename.Replace(ask)
		fmt.Fprintf(&imports, "import %q\n", "github.com/retrywise-go/retrywise/conformance/docs/"+name)
		fmt.Fprintf(&mains, "%q: %s.Main,\n", p.position, name)
	}
	files["programs/main.go"] = fmt.Sprintf("package main\nimport \"os\"\n%sfunc main() { map[string]func(){\n%s}[os.Getenv(\"PROGRAM\")]() }\n", &imports, &mains)
	binary := filepath.Join(t.TempDir(), "programs.exe")
	if out, err := build(t, files, "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./programs"); err != nil {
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
		cmd.Dir, cmd.Env = dir, []string{"PROGRAM=" + p.position}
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
