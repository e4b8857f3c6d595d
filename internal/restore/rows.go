package restore

import (
	"context"
	"errors"
	"fmt"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/ui"
)

// Why a key's latest row may not hold its latest item.
const (
	staleImport = "an imported item, where another selected row of the key may hold a newer one: choose with " +
		"--reason, or give --keys the lines of find --json for the rows that you want"
	staleByQuarantine = "a later deletion of the key in quarantine: run ttlarchive replay, or choose the " +
		"earlier rows by giving --keys their lines of find --json"
)

const leaveDaysOut = "or leave those days out with --from and --to"

// A rowSource calls use with one row for each key, and with the cause if that row may be stale.
type rowSource func(ctx context.Context, use func(row *format.Row, stale string) error) error

// latestRows reads the latest selected row of each key. It fails if a row may have
// been missed, because an older row of that key would then be restored in its place.
func latestRows(files *archive.Archive, selector query.Selector, waiting *archive.Quarantine) rowSource {
	return func(ctx context.Context, use func(*format.Row, string) error) error {
		q := &archive.Query{Selector: selector}
		err := files.Latest(ui.Quiet(ctx), q, func(row *format.Row, inDoubt bool) error {
			switch {
			case waiting.HasLater(row):
				return use(row, staleByQuarantine)
			case inDoubt:
				return use(row, staleImport)
			}
			return use(row, "")
		})
		switch {
		case errors.Is(err, archive.ErrIncomplete):
			for _, problem := range q.Problems {
				ui.From(ctx).Problem(problem)
			}
			return fmt.Errorf("%s could not be read, so an older row of an item may be taken for its latest: "+
				"run ttlarchive verify, %s", ui.Count(len(q.Problems), "file"), leaveDaysOut)
		case err == nil && q.Untested > 0:
			return fmt.Errorf("the selection reaches %s that it cannot test, as an attribute was excluded, "+
				"or a binary cannot be opened, or there is no old image: select by --keys, %s",
				ui.Count(q.Untested, "row"), leaveDaysOut)
		}
		return err
	}
}

func readQuarantine(ctx context.Context, request *Request, keys format.Keys) (*archive.Quarantine, error) {
	waiting, err := request.Archive.ReadQuarantine(ctx, keys, &request.Selector, nil)
	if err == nil && waiting.Keyless > 0 {
		ui.From(ctx).Warn(fmt.Sprintf("the quarantine has %s whose key cannot be read, which may be the latest "+
			"deletion of a selected item", ui.Count(waiting.Keyless, "record")))
	}
	return waiting, err
}
