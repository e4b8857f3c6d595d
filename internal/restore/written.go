package restore

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/query"
)

const (
	// syncEvery is how often the list is forced to the disk. Doing so for each line would set the pace of a restore.
	syncEvery = time.Second
	lineStart = `{"pk":`
)

// writtenLine is a line for --keys that picks the row that was put.
type writtenLine struct {
	PK string  `json:"pk"`
	SK *string `json:"sk"`
	query.RowID
	// Unconfirmed means that the run ended before the table said whether it took the item.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// writtenList is the file of --written. It only ever grows, so that a run can carry on another's list.
// A nil list records nothing.
type writtenList struct {
	file   *os.File
	synced time.Time
	err    error // the first failure, after which a further line could join one that is cut short
}

// openWritten opens or creates the list at path. It refuses a file that is something else.
func openWritten(path, keysFile string) (*writtenList, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, fmt.Errorf("--written: %w", err)
	}
	err = checkWritten(file, keysFile)
	if err == nil {
		err = file.Chmod(0o600) // a list that was there may be open to others
	}
	if err != nil {
		_ = file.Close()
		return nil, UsageError{fmt.Errorf("--written %s: %w: name another file", path, err)}
	}
	return &writtenList{file: file}, nil
}

func checkWritten(file *os.File, keysFile string) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	keys, err := os.Stat(keysFile)
	switch {
	case err == nil && os.SameFile(info, keys):
		return errors.New("it is the file of --keys")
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

// add appends a line in one unbuffered write, so that it outlasts the process.
func (l *writtenList) add(key Rejection, unconfirmed bool) error {
	if l == nil {
		return nil
	}
	if l.err != nil {
		return l.err
	}
	line, err := json.Marshal(writtenLine{PK: key.PK, SK: key.SK, RowID: key.RowID, Unconfirmed: unconfirmed})
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
	}
	if err == nil && time.Since(l.synced) >= syncEvery {
		err = l.file.Sync()
		l.synced = time.Now()
	}
	l.err = incomplete(err)
	return l.err
}

func (l *writtenList) close() error {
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
