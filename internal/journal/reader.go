package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxLine is far more than any line that [Line.Encode] writes.
const maxLine = 1 << 20

// A Summary says what [Read] found.
type Summary struct {
	Events int
	// Damaged counts the journal's lines that cannot be read, and Foreign the lines of anything else.
	Damaged, Foreign int
	// FirstDamaged is the number of the first damaged line, and Flaw says what is wrong with it.
	FirstDamaged int
	Flaw         string
}

// Read calls visit with each event in r. The Line is reused after visit returns. Events are found
// after a logger's prefix, and after a line that a crash left unfinished. Read fails only if r
// does, or if a line is of a newer version.
func Read(r io.Reader, visit func(*Line)) (Summary, error) {
	in := bufio.NewReaderSize(r, maxLine)
	f := finder{visit: visit}
	for {
		f.number++
		text, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			f.skip(bytes.Contains(text, []byte(marker)), "is longer than 1 MiB")
			for text = nil; errors.Is(err, bufio.ErrBufferFull); {
				_, err = in.ReadSlice('\n')
			}
		}
		if err := f.search(bytes.TrimSpace(text)); err != nil {
			return f.Summary, fmt.Errorf("line %d: %w", f.number, err)
		}
		if err == io.EOF {
			return f.Summary, nil
		} else if err != nil {
			return f.Summary, err
		}
	}
}

type finder struct {
	Summary
	decoder
	visit  func(*Line)
	number int
}

// search reads each event on one line of text.
func (f *finder) search(text []byte) error {
	for first := true; len(text) > 0; first = false {
		end := len(text)
		if i := bytes.Index(text[1:], []byte(marker)); i >= 0 {
			end = 1 + i
		}
		part := text[:end]
		text = text[end:]
		// A tool may have put the members in another order, so that there is no marker.
		object := part[max(0, bytes.IndexByte(part, '{')):]
		verdict := f.decode(object)
		switch {
		case verdict == whole:
			f.Events++
			f.visit(&f.line)
		case verdict == newer:
			return fmt.Errorf("the journal has version %d, which is newer than this program's %d; upgrade retrywise", f.version, Version)
		case verdict == damaged:
			f.skip(true, f.flaw)
		case len(object) > 1 && bytes.HasPrefix([]byte(marker), object):
			f.skip(true, notWhole)
		case first && len(text) == 0:
			f.skip(false, "")
		}
	}
	return nil
}

func (f *finder) skip(ours bool, flaw string) {
	if !ours {
		f.Foreign++
		return
	}
	if f.Damaged++; f.Damaged == 1 {
		f.FirstDamaged, f.Flaw = f.number, flaw
	}
}
