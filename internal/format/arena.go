package format

// Arena holds the text of many rows in a few large blocks, so that a row
// costs no allocation of its own. The zero Arena is ready to use.
type Arena struct {
	blocks [][]byte
	full   int // blocks that have no space left
}

const arenaBlock = 1 << 20

// Keep returns a copy of text. Nil stays nil, and empty stays empty.
func (a *Arena) Keep(text []byte) []byte {
	if text == nil {
		return nil
	}
	return append(a.allocate(len(text)), text...)
}

// allocate returns an empty slice with exactly that capacity.
func (a *Arena) allocate(size int) []byte {
	for a.full < len(a.blocks) && cap(a.blocks[a.full])-len(a.blocks[a.full]) < size {
		a.full++
	}
	if a.full == len(a.blocks) {
		// Blocks start small, since most files hold few rows.
		a.blocks = append(a.blocks, make([]byte, 0, max(arenaBlock>>max(8-len(a.blocks), 0), size)))
	}
	block := a.blocks[a.full]
	start := len(block)
	end := len(block) + size
	a.blocks[a.full] = block[:end]
	return block[start:start:end]
}

// KeepRow makes the row independent of the memory that its text points into.
func (a *Arena) KeepRow(row *Row) {
	row.moveTo(a.allocate(row.textSize()))
	for i := range row.Cells {
		cell := &row.Cells[i]
		if cell.shared {
			cell.text = row.Cells[cell.owner].text
		} else {
			cell.text = a.Keep(cell.text)
		}
	}
}

// Reset discards everything kept. Up to 24 MB of blocks are used again.
func (a *Arena) Reset() {
	reusable := a.blocks[:0]
	budget := 24 * arenaBlock
	for _, block := range a.blocks {
		budget -= cap(block)
		if budget >= 0 {
			reusable = append(reusable, block[:0])
		}
	}
	clear(a.blocks[len(reusable):])
	a.blocks = reusable
	a.full = 0
}
