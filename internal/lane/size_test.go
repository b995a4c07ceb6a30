package lane

import (
	"testing"
	"unsafe"
)

func TestLaneStaysCheapToCollect(t *testing.T) {
	if size := unsafe.Sizeof(lane{}); size > 512 {
		t.Errorf("a lane has %d bytes; past 512, calls slow down as lanes grow in number", size)
	}
}
