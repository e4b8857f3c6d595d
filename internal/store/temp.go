package store

import (
	"os"
)

// TempFile is a temporary file for rows. It only grows.
type TempFile struct {
	file *os.File
	size int64
}

// NewTempFile creates an empty file under TMPDIR. Remove must be called.
func NewTempFile() (*TempFile, error) {
	file, err := os.CreateTemp("", "ttlarchive-")
	if err != nil {
		return nil, err
	}
	// The file holds items, and without a name it cannot outlive a crash.
	// Windows refuses to remove an open file, so Remove tries again.
	_ = os.Remove(file.Name())
	return &TempFile{file: file}, nil
}

// TempPieceBytes are written at a time. Linux caches a write in pages of its size: much larger ones are slow to find,
// and odd ones take many.
const TempPieceBytes = 64 << 10

func (f *TempFile) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = f.file.Write(p[written:min(len(p), written+TempPieceBytes-int(f.size%TempPieceBytes))])
		written += n
		f.size += int64(n)
	}
	return written, err
}

// ReadAt implements io.ReaderAt.
func (f *TempFile) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Size is the number of bytes written.
func (f *TempFile) Size() int64 { return f.size }

// Remove frees the file's space. It may be called more than once.
func (f *TempFile) Remove() {
	_ = f.file.Close() // nothing in it is wanted any more
	_ = os.Remove(f.file.Name())
}

// WriteAt overwrites bytes that Write has added.
func (f *TempFile) WriteAt(p []byte, offset int64) (int, error) { return f.file.WriteAt(p, offset) }
