// Fitestimate fits the weights of the token estimate to o200k_base, and writes them as Go source.
//
// Run it with "go generate ./internal/estimate" from the root of the repository. It builds a corpus
// (corpus.go), groups characters into classes (classes.go, chinese.go), and finds what each pair
// of classes weighs by least squares (fit.go). It reads none of the texts that the estimate is
// tested with.
package main

import (
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: fitestimate OUTPUT.go")
	}
	source, err := generate()
	if err == nil {
		err = os.WriteFile(os.Args[1], source, 0o644)
	}
	if err != nil {
		log.Fatal("fitestimate: ", err)
	}
}

func generate() ([]byte, error) {
	v, err := loadVocabulary()
	if err != nil {
		return nil, err
	}
	corpus, err := buildCorpus(v)
	if err != nil {
		return nil, err
	}
	c := newClasses(v, corpus)
	return render(c, fit(c, corpus))
}
