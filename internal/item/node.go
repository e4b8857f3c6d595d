package item

import (
	"unsafe"

	"ttlarchive/internal/item/scan"
)

// node is one value of an item. It keeps its two texts as a pointer and a length each, which takes 32 bytes
// where slices would take 56. An item can have 400,000 nodes.
type node struct {
	nameData, textData *byte
	nameLen, textLen   uint32
	size               int32 // nodes in this value, itself included
	kind               Type
}

func newNode(name scan.Text, kind Type, text scan.Text) node {
	return node{
		nameData: unsafe.SliceData(name),
		textData: unsafe.SliceData(text),
		nameLen:  uint32(len(name)),
		textLen:  uint32(len(text)),
		size:     1,
		kind:     kind,
	}
}

// name is nil unless the value is in a map.
func (n *node) name() scan.Text { return unsafe.Slice(n.nameData, n.nameLen) }

// text is nil unless the value is a scalar.
func (n *node) text() scan.Text { return unsafe.Slice(n.textData, n.textLen) }
