package main

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"strings"
)

// written holds model-written passages on everyday subjects, and samples of code.
//
//go:embed corpus
var written embed.FS

// A text is a part of the corpus.
type text struct {
	characters []rune
	cuts       []int // how many tokens begin within each character
	// weight is how many times the text counts. The written ones are short and true to life, so
	// they count for more. So do Russian and Chinese, whose many pairs are each seen seldom.
	weight float64
}

func buildCorpus(v *vocabulary) ([]text, error) {
	var corpus []text
	var errs []error
	check := func(s string, err error) string {
		errs = append(errs, err)
		return strings.ToValidUTF8(strings.ReplaceAll(s, "\r\n", "\n"), "")
	}
	add := func(weight float64, s string) {
		cuts, err := v.cuts(s)
		corpus, errs = append(corpus, text{[]rune(s), cuts, weight}), append(errs, err)
	}
	read := func(name string) string {
		b, err := written.ReadFile("corpus/" + name + ".txt")
		return check(string(b), err)
	}
	// Each part starts from the seed, so that a change to one leaves the others as they are.
	seeded := func() *rand.Rand { return rand.New(rand.NewPCG(200, 1)) }

	add(30, read("english"))
	add(10, read("code"))
	add(60, read("languages"))
	add(250, read("russian"))
	add(50, read("chinese"))
	add(3, check(varyWords(v, seeded(), read("english"), "[a-z]", 25)))
	add(25, check(varyWords(v, seeded(), read("russian"), "[а-яё]", 60)))
	add(10, check(varyChinese(v, seeded(), read("chinese"), 100)))
	add(3, check(records(v, seeded(), 400)))
	add(1, signs(v, seeded(), 1000))
	add(1, check(readModule("github.com/tmc/langchaingo", ".go")))
	add(1, check(readModule("github.com/tmc/langchaingo", ".md")))
	add(1, check(readModule("go.starlark.net", ".md")))
	return corpus, errors.Join(errs...)
}

// readModule returns about 150 KB from all over a module's files of one type. It reads the version
// in go.mod, so a new version changes the weights a little.
func readModule(module, extension string) (string, error) {
	const size, excerpt = 150_000, 1000
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if dir = []byte(strings.TrimSpace(string(dir))); err != nil || len(dir) == 0 {
		return "", errors.Join(fmt.Errorf("%s is not in the module cache; run \"go mod download\" in conformance", module), err)
	}
	var all []byte
	files := os.DirFS(string(dir))
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path.Ext(name) != extension {
			return err
		}
		content, err := fs.ReadFile(files, name)
		all = append(all, content...)
		return err
	})
	var sample []byte
	for at := 0; at+excerpt <= len(all); at += max(excerpt, len(all)/(size/excerpt)) {
		sample = append(sample, all[at:at+excerpt]...)
	}
	return string(sample), err
}
