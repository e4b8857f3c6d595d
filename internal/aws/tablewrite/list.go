package tablewrite

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/ui"
)

// syncEvery is how often Add forces the list to the disk. Doing so for each line would set the pace.
const syncEvery = time.Second

// List is the file of --written: a JSON value on each line. It only ever grows, so that a run can carry on
// another's list. A nil list records nothing. Its methods may be called concurrently.
type List[Line any] struct {
	file *os.File

	mu       sync.Mutex
	added    int64
	syncedAt time.Time
	err      error // the first failure, after which a further line could join one that is cut short

	syncing sync.Mutex
	synced  int64 // how many of the added lines are on the disk
}

// OpenList opens or creates the list at path. It refuses a file that does not begin with lineStart.
func OpenList[Line any](path, lineStart string) (*List[Line], error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--written: %w", err)
	}
	err = checkList(file, lineStart)
	if err == nil {
		err = file.Chmod(0o600) // a list that was there may be open to others
	}
	if err != nil {
		_ = file.Close()
		return nil, ui.Usagef("--written %s: %w: name another file", path, err)
	}
	return &List[Line]{file: file}, nil
}

func checkList(file *os.File, lineStart string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	switch {
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case info.Size() == 0:
		return nil
	}
	start := make([]byte, len(lineStart))
	if _, err := file.ReadAt(start, 0); err != nil || string(start) != lineStart {
		return errors.New("it holds something other than a list of written keys")
	}
	end := make([]byte, 1)
	if _, err := file.ReadAt(end, info.Size()-1); err != nil || end[0] != '\n' {
		return errors.New("its last line is cut short")
	}
	return nil
}

// Add appends a line in one unbuffered write, so that it outlasts the process.
func (l *List[Line]) Add(line Line) error {
	if l == nil {
		return nil
	}
	_, err := l.append(line)
	return err
}

// AddDurably returns when the line is on the disk, so that it outlasts the machine. Concurrent calls share a sync.
func (l *List[Line]) AddDurably(line Line) error {
	if l == nil {
		return nil
	}
	number, err := l.append(line)
	if err != nil {
		return err
	}
	l.syncing.Lock()
	defer l.syncing.Unlock()
	if l.synced >= number {
		return nil
	}
	l.mu.Lock()
	added := l.added
	l.mu.Unlock()

	err = l.file.Sync()

	l.mu.Lock()
	defer l.mu.Unlock()
	l.syncedAt = time.Now()
	l.err = cmp.Or(l.err, incomplete(err))
	if l.err == nil {
		l.synced = added
	}
	return l.err
}

func (l *List[Line]) append(line Line) (number int64, _ error) {
	text, err := json.Marshal(line)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return 0, l.err
	}
	if err == nil {
		_, err = l.file.Write(append(text, '\n'))
	}
	if err == nil && time.Since(l.syncedAt) >= syncEvery {
		err = l.file.Sync()
		l.syncedAt = time.Now()
	}
	l.added++
	l.err = incomplete(err)
	return l.added, l.err
}

// Close returns the list's first failure. No other call may be running.
func (l *List[Line]) Close() error {
	if l == nil {
		return nil
	}
	return cmp.Or(l.err, incomplete(l.file.Sync()), incomplete(l.file.Close()))
}

func incomplete(err error) error {
	if err != nil {
		return fmt.Errorf("--written may lack the last items that were put: %w", err)
	}
	return nil
}
