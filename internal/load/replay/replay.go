// Package replay puts failure objects and quarantine back through ingest.
//
// An object is deleted only once every record in it is durable, skipped or
// erased. So a replay may be cut short, repeated, or run beside another.
package replay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/load"
	"ttlarchive/internal/store"
	"ttlarchive/internal/stream"
	"ttlarchive/internal/ui"
)

// objectsAtOnce are decoded at a time. Each holds up to a whole batch of rows in memory.
const objectsAtOnce = 4

// Report is what a replay did.
type Report struct {
	ingest.Summary
	// Recovered counts the objects that were dealt with, and deleted.
	Recovered int `json:"recovered_objects"`
	// StillQuarantined counts the records that failed again, and stay where they were.
	StillQuarantined int `json:"still_quarantined"`
	// Stuck lists the objects that could not be replayed. They stay too.
	Stuck []*store.Problem `json:"stuck_objects"`
}

func (r Report) String() string {
	return fmt.Sprintf("%v\n%s recovered, %d stuck; %s still in quarantine", r.Summary,
		ui.Count(r.Recovered, "object"), len(r.Stuck), ui.Count(r.StillQuarantined, "record"))
}

// Options says how to replay.
type Options struct {
	Overrides load.Overrides
	// AnyTable accepts records that name another table than the archive's.
	AnyTable bool
	// DryRun counts as usual, and stores and deletes nothing.
	DryRun bool
	// These are asked for a client only if a failure object lacks records.
	Streams func() (Streams, error)
	Kinesis func() (Kinesis, error)
}

// Replayer replays into one archive, and adds up what it does.
type Replayer struct {
	Options

	archive  *archive.Archive
	intake   *load.Intake
	ingester *ingest.Ingester

	mu     sync.Mutex
	shards map[shardID]*shardReader
	report Report
}

// New returns a Replayer that goes by the archive's settings and erasures.
func New(ctx context.Context, a *archive.Archive, options Options) (*Replayer, error) {
	intake, err := load.NewIntake(ctx, a, options.Overrides)
	if err != nil {
		return nil, err
	}
	if options.DryRun {
		intake.DryRun()
	}
	intake.Options.OneTable = !options.AnyTable
	return &Replayer{Options: options, archive: a, intake: intake, ingester: intake.Ingester()}, nil
}

// All replays the quarantine, and then the failure bucket unless it is nil. In
// that order, what the quarantine gains now is not counted twice.
func (r *Replayer) All(ctx context.Context, failures store.Store) error {
	if len(r.Overrides) > 0 && r.archive.Manifest.Stored() {
		// The settings count even if there is nothing to replay.
		if err := r.intake.Prepare(ctx, "", nil); err != nil {
			return err
		}
	}
	replayBoth := func() error {
		if err := r.Quarantine(ctx); err != nil || failures == nil {
			return err
		}
		return r.Failures(ctx, failures)
	}
	if r.DryRun {
		return replayBoth()
	}
	return r.archive.KeepProgress(ctx, replayBoth)
}

// Manifest is archive.json as the replay has left it.
func (r *Replayer) Manifest() *archive.Manifest { return r.intake.Manifest() }

// Report returns what has been done so far.
func (r *Replayer) Report() Report {
	r.mu.Lock()
	defer r.mu.Unlock()
	report := r.report
	report.Stuck = append([]*store.Problem{}, report.Stuck...)
	store.SortProblems(report.Stuck)
	return report
}

// outcome is what came of one object. Unless it is stuck or kept, it can go.
type outcome struct {
	summary ingest.Summary
	stuck   error
	kept    bool
	failing int
}

// each replays objects. It stops if a store fails, but one object that cannot be
// read must not hold up those whose stream is running out.
func (r *Replayer) each(ctx context.Context, from store.Store, objects []store.Object,
	replay func(ctx context.Context, key string, content []byte) (outcome, error),
) error {
	slots := semaphore.NewWeighted(objectsAtOnce)
	return store.ReadEach(ctx, from, objects, func(ctx context.Context, content store.Content) (err error) {
		done := outcome{stuck: content.Err}
		if content.Err == nil {
			if err := slots.Acquire(ctx, 1); err != nil {
				return err
			}
			done, err = replay(ctx, content.Key, content.Bytes)
			slots.Release(1)
			if err != nil {
				return err
			}
		}
		if done.stuck == nil && !done.kept && !r.DryRun {
			if err := r.intake.CountErased(ctx); err != nil {
				return err
			}
			if err := r.archive.DeleteRecords(ctx, from, content.Key, r.dropped(done.summary)); err != nil {
				return err
			}
		}
		r.count(from.URL(content.Key), done)
		return nil
	})
}

// dropped names the settings, if they may have left anything of an object out.
func (r *Replayer) dropped(summary ingest.Summary) archive.Dropped {
	s := r.intake.Settings
	if s.Exclude == nil && summary.Skipped.Filtered+summary.Skipped.ApplicationDelete == 0 {
		return archive.Dropped{}
	}
	return archive.Dropped{By: s, Holds: r.archive.CheckHolds(r.intake.Holds.IDs())}
}

func (r *Replayer) count(url string, done outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.report.Add(done.summary)
	r.report.StillQuarantined += done.failing
	if done.stuck != nil {
		r.report.Stuck = append(r.report.Stuck, &store.Problem{URL: url, Cause: done.stuck})
	} else if done.failing == 0 {
		r.report.Recovered++
	}
}

var errNoFailureObject = errors.New("it does not describe a failed batch, so it is not for replay to delete: " +
	"archive it with ttlarchive ingest if it holds records, and move it away")

var errOtherTable = errors.New("its records are from another table than the archive's: " +
	"check --failures, or replay it into that table's archive")

// Failures replays the batches that Lambda gave up on.
func (r *Replayer) Failures(ctx context.Context, failures store.Store) error {
	objects, err := store.Collect(failures.List(ctx, ""))
	if err != nil {
		return err
	}
	return r.each(ctx, failures, objects, r.replayFailure)
}

func (r *Replayer) replayFailure(ctx context.Context, _ string, content []byte) (done outcome, err error) {
	owner := stream.UnknownOwner
	if !r.AnyTable {
		owner = stream.OwnerOf(content, r.intake.Options.Table)
	}
	if owner == stream.OtherTable {
		return outcome{stuck: errOtherTable}, nil
	}
	run := r.ingester.Start(ctx)
	read, add := stream.Read, run.Add
	if owner == stream.ThisTable {
		read, add = stream.ReadShared, run.AddShared
	}
	var contents stream.Contents
	contents, done.stuck = read(bytes.NewReader(content), add)
	if contents.Batches == nil && (done.stuck == nil || errors.Is(done.stuck, stream.ErrNoRecords)) {
		done.stuck = errNoFailureObject
	}
	for _, gap := range contents.Gaps {
		if err := r.readGap(ctx, gap.Batch, owner, run); err != nil {
			short := fmt.Errorf("it holds %d of its batch's %d records, and %w", gap.Found, gap.Size, err)
			done.stuck = errors.Join(done.stuck, short)
		}
	}
	done.summary, err = run.Finish()
	if err != nil {
		return done, err
	}
	return done, ctx.Err() // running out of time is no fault of the object
}
