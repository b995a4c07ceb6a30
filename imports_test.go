package retrywise_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const ownModule = "github.com/retrywise-go/retrywise"

// listed returns the lines that go list prints for each package outside the standard library.
func listed(t *testing.T, format string, args ...string) []string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-f", "{{if .Module}}" + format + "{{end}}"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(out))))
}

// A user's go.sum has every module that the packages they import need, and that those packages'
// tests need, because go mod tidy counts both.
func TestImportingTransportNeedsTwoModules(t *testing.T) {
	const module = "{{.Module.Path}}"
	allowed := append(listed(t, module, "github.com/hashicorp/go-retryablehttp", "github.com/tidwall/gjson"), ownModule)
	imported := listed(t, `{{if eq .Module.Path "`+ownModule+`"}}{{.ImportPath}}{{end}}`, "./transport")
	if !slices.Contains(imported, ownModule+"/transport") {
		t.Fatalf("go list gave %q", imported)
	}
	extra := func(packages ...string) []string {
		needed := listed(t, module, append([]string{"-test"}, packages...)...)
		return slices.DeleteFunc(needed, func(m string) bool { return slices.Contains(allowed, m) })
	}
	if len(extra(imported...)) == 0 {
		return
	}
	for _, p := range imported {
		if modules := extra(p); len(modules) > 0 {
			t.Errorf("%s or its tests bring in %q", p, modules)
		}
	}
}
