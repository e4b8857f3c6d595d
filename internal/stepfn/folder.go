package stepfn

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	jobsPrefix = format.StatePrefix + "jobs/"
	timeLayout = "20060102T150405Z"
	// KeepOutcomes is how long a job's folder stays. The state machine ends a job in half that time.
	KeepOutcomes = 14 * 24 * time.Hour
)

// folder names a job's objects. It begins with the time at which the job was started.
//
//	task.json                      the Task
//	status.json                    the Status, for whoever waits
//	<round>/units.jsonl            how far the job has come, and then the round's units
//	<round>/plan.json              what the Map reads: where each unit lies in that object
//	<round>/receipts/<unit>.json   what came of a unit
//	<round>/failures/<unit>.txt    why its last try failed
//	failure.txt                    why the last try to plan failed
//	outcome.json                   the Outcome. Only this stays once the job has ended
type folder string

var folderName = regexp.MustCompile(`^[0-9]{8}T[0-9]{6}Z-[A-Z2-7]{8}$`)

func newFolder(now time.Time) folder {
	return folder(now.UTC().Format(timeLayout) + "-" + rand.Text()[:8])
}

// check keeps the input of an execution that was started by hand from naming other objects.
func (f folder) check() error {
	if !folderName.MatchString(string(f)) {
		return errors.New("this is no job of ttlarchive: start one with --remote")
	}
	return nil
}

func (f folder) prefix() string  { return jobsPrefix + string(f) + "/" }
func (f folder) task() string    { return f.prefix() + "task.json" }
func (f folder) status() string  { return f.prefix() + "status.json" }
func (f folder) failure() string { return f.prefix() + "failure.txt" }
func (f folder) outcome() string { return f.prefix() + "outcome.json" }

func (f folder) round(round int) string    { return fmt.Sprintf("%s%06d/", f.prefix(), round) }
func (f folder) units(round int) string    { return f.round(round) + "units.jsonl" }
func (f folder) plan(round int) string     { return f.round(round) + "plan.json" }
func (f folder) receipts(round int) string { return f.round(round) + "receipts/" }
func (f folder) failures(round int) string { return f.round(round) + "failures/" }

func (f folder) receipt(round, unit int) string {
	return fmt.Sprintf("%s%06d.json", f.receipts(round), unit)
}

func (f folder) unitFailure(round, unit int) string {
	return fmt.Sprintf("%s%06d.txt", f.failures(round), unit)
}

// cleanUp deletes all of a job's objects but its outcome.
func (f folder) cleanUp(ctx context.Context, s store.Store) error {
	var keys []string
	for object, err := range s.List(ctx, f.prefix()) {
		if err != nil {
			return err
		}
		if object.Key != f.outcome() {
			keys = append(keys, object.Key)
		}
	}
	return s.Delete(ctx, keys...)
}

// Tidy deletes the folders of the jobs that began more than KeepOutcomes ago.
func Tidy(ctx context.Context, s store.Store, now time.Time) error {
	oldest := jobsPrefix + now.Add(-KeepOutcomes).UTC().Format(timeLayout)
	var keys []string
	for object, err := range s.List(ctx, jobsPrefix) {
		if err != nil {
			return err
		}
		if object.Key >= oldest {
			break // folders are listed in the order of time
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(object.Key, jobsPrefix), "/")
		if folderName.MatchString(name) {
			keys = append(keys, object.Key)
		}
	}
	return s.Delete(ctx, keys...)
}

// encode never fails on an error's text, which can quote a damaged file.
func encode[T any](value T) ([]byte, error) {
	return json.Marshal(value, jsontext.AllowInvalidUTF8(true))
}

// putOnce stores an object, unless another try has stored it first.
func putOnce(ctx context.Context, s store.Store, key string, content []byte) error {
	if err := s.Swap(ctx, key, content, ""); !errors.Is(err, store.ErrChanged) {
		return err
	}
	return nil
}

// overwrite stores an object, of which the latest counts.
func overwrite(ctx context.Context, s store.Store, key string, content []byte) error {
	return store.Update(ctx, s, key, func([]byte) ([]byte, error) { return content, nil })
}

type putFunc func(ctx context.Context, s store.Store, key string, content []byte) error

func putJSON[T any](ctx context.Context, put putFunc, s store.Store, key string, value T) error {
	content, err := encode(value)
	if err != nil {
		return err
	}
	return put(ctx, s, key, content)
}

func getJSON[T any](ctx context.Context, s store.Store, key string) (value T, _ error) {
	content, _, err := s.Get(ctx, key)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(content, &value); err != nil {
		return value, fmt.Errorf("read %s: %w", s.URL(key), err)
	}
	return value, nil
}
