package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Problems holds what is wrong with damaged or unreadable files, by their keys.
type Problems map[string]*store.Problem

// Sorted returns the problems in the order of their URLs.
func (p Problems) Sorted() []*store.Problem {
	problems := slices.Collect(maps.Values(p))
	store.SortProblems(problems)
	return problems
}

// first returns one of the problems, or nil.
func (p Problems) first() error {
	if len(p) == 0 {
		return nil
	}
	return p.Sorted()[0]
}

// IsDamage reports whether err is the problem of a file whose content is wrong,
// as opposed to one that is misplaced, out of reach, or of a newer release.
func IsDamage(err error) bool {
	_, isProblem := errors.AsType[*store.Problem](err)
	_, newer := errors.AsType[*format.NewerError](err)
	return isProblem && !newer && !errors.Is(err, store.ErrUnreadable) && !errors.Is(err, ErrWrongDay)
}

// problemLog collects Problems from several goroutines.
type problemLog struct {
	mu       sync.Mutex
	problems Problems
}

// skipDamaged notes an error that is the file's own fault, and returns any other.
func (l *problemLog) skipDamaged(file File, err error) error {
	problem, isProblem := errors.AsType[*store.Problem](err)
	if !isProblem {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.problems == nil {
		l.problems = Problems{}
	}
	l.problems[file.Key()] = problem
	return nil
}

func (l *problemLog) any() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.problems) > 0
}

// EachFile calls do for several files at once. A damaged or missing file does not stop the others.
func EachFile(ctx context.Context, files []File, do func(context.Context, File) error) (Problems, error) {
	var log problemLog
	var gone error
	var noteGone sync.Once
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(requestsInFlight)
	for _, file := range files {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			err := log.skipDamaged(file, do(groupCtx, file))
			if errors.Is(err, store.ErrNotFound) {
				noteGone.Do(func() { gone = err })
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	return log.problems, cmp.Or(err, ctx.Err(), gone)
}
