package main

import (
	"bytes"
	"os"
	"testing"
)

func TestReproducesTheCommittedWeights(t *testing.T) {
	got, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	want, err := os.ReadFile("../../internal/estimate/weights.go")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got, bytes.ReplaceAll(want, []byte("\r\n"), []byte("\n"))) {
		t.Error(`the weights are stale: run "go generate ./internal/estimate" from the root of the repository`)
	}
}
