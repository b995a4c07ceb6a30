package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/retrywise-go/retrywise/internal/journal"
	"github.com/retrywise-go/retrywise/internal/redact"
)

// A console is the program's streams. Whatever it prints stays text, whoever chose it.
type console struct {
	in       io.Reader
	out      *bufio.Writer // its Flush reports any failure to write
	messages io.Writer
	colour   bool
	json     bool
}

// A style is the parameter of an ANSI escape sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	yellow style = "33"
)

func wantsColour(w io.Writer) bool {
	f, ok := w.(*os.File)
	term := os.Getenv("TERM")
	plain := term == "" || term == "dumb"
	if !ok || plain || os.Getenv("NO_COLOR") != "" {
		return false
	}
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func (c *console) line(s style, format string, args ...any) {
	text := redact.Printable(fmt.Sprintf(format, args...))
	if c.colour && s != plain {
		text = "\x1b[" + string(s) + "m" + text + "\x1b[0m"
	}
	fmt.Fprintln(c.out, text)
}

// table prints aligned rows, with a dash for an empty cell.
func (c *console) table(rows [][]string) {
	w := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			if row[i] = redact.Printable(cell); cell == "" {
				row[i] = "-"
			}
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // c.out keeps the error
}

func (c *console) printJSON(v any) error {
	doc, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.out, "%s\n", journal.Escape(doc))
	return err
}

func (c *console) warn(format string, args ...any) {
	fmt.Fprintln(c.messages, "retrywise:", redact.Printable(fmt.Sprintf(format, args...)))
}

// read calls use with the text of a file, or of standard input for "-", and names it in any error.
func (c *console) read(path string, use func(io.Reader) error) error {
	in := c.in
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	}
	in = bufio.NewReaderSize(in, 256<<10) // the transformer asks for only 4 KiB at a time
	if err := use(transform.NewReader(in, unicode.BOMOverride(transform.Nop))); err != nil {
		return fmt.Errorf("%s: %w", inputName(path), err)
	}
	return nil
}

func inputName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}
