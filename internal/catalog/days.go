package catalog

import (
	"context"
	"errors"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
)

// ShowDays lets Athena see every day from the archive's first on, and those of stored that lie past the projected
// range. The manifest must have a first day. It reports whether the range was widened, even with an error.
func ShowDays(
	ctx context.Context, client Glue, m *archive.Manifest, archiveURL string, stored []archive.Day,
) (widened bool, err error) {
	names := NamesOf(m)
	widened, err = Widen(ctx, client, names, archiveURL, *m.FirstDay)
	if err != nil {
		return false, err
	}
	_, err = ShowOutlying(ctx, client, names, archiveURL, stored, format.Today(time.Now()))
	return widened, err
}

// ShownDays returns the range of days that Athena shows, and the days outside it that it shows too. It asks Glue
// if there is a client, and the table is still there. Otherwise they are the days that SchemaOf would give it.
func ShownDays(ctx context.Context, client Glue, a *archive.Archive) (format.Days, []format.Day, error) {
	days := format.Days{From: a.Manifest.FirstDay}
	outlying := []format.Day{format.Undated}
	if client == nil {
		return days, outlying, nil
	}
	names := NamesOf(a.Manifest)
	url := a.Store().URL("")
	first, err := FirstDay(ctx, client, names, url)
	if errors.Is(err, ErrNoTable) { // the stack is gone
		return days, outlying, nil
	}
	if err != nil {
		return days, outlying, err
	}
	outlying, err = OutlyingDays(ctx, client, names, url)
	return format.Days{From: &first, To: new(format.Today(time.Now()) + 1)}, outlying, err
}
