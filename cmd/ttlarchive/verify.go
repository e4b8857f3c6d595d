package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/catalog"
	"ttlarchive/internal/catalog/iceberg"
	"ttlarchive/internal/format"
	"ttlarchive/internal/maintain"
	"ttlarchive/internal/stepfn"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
	"ttlarchive/internal/ui/display"
	"ttlarchive/internal/verify"
)

// verifyFlags say what verify does about its findings.
type verifyFlags struct {
	quick, repair, undoRewrites, acceptLoss, yes bool
	fromCopy                                     string
}

func (a *app) verify() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the archive is whole, and repair it",
		Long: `Read the whole archive, and name each object that is missing or not as it should
be. Any problem exits 1. If it is cut short, the next run reads only what is left.

The settings, each erasure marker and each merged file in the ledger must exist,
and no row may be left only in the bucket's versions, unless it was removed on
purpose. Each file must match the hash in its name, decode, and hold sorted rows
of its own day. Athena's projected range must cover it, and no stray file may
lie where Athena would read it.

--repair and --accept-loss only print a preview, unless you give --yes.`,
		Example: `  ttlarchive verify --archive ./archive
  ttlarchive verify --stack sessions --quick
  ttlarchive verify --stack sessions --from 2026-12-01 --repair --yes`,
		Args: noArgs,
	}
	dayFlags := addDayFlags(cmd)
	var flags verifyFlags
	cmd.Flags().BoolVar(&flags.quick, "quick", false, "only compare the listing with the ledger, and read no data file")
	cmd.Flags().BoolVar(&flags.repair, "repair", false,
		"bring back what is missing or damaged from the bucket's versions, but nothing that was removed on purpose")
	cmd.Flags().BoolVar(&flags.undoRewrites, "undo-rewrites", false,
		"let --repair also bring back what compact --rewrite dropped, as far as today's settings keep it")
	cmd.Flags().StringVar(&flags.fromCopy, "from-copy", "", "let --repair also use the replica at this `URL`")
	cmd.Flags().BoolVar(&flags.acceptLoss, "accept-loss", false, "record that what is missing will not come back")
	yesFlag(cmd, &flags.yes)
	isRemote := remoteFlag(cmd)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		switch {
		case flags.repair && flags.acceptLoss:
			return usagef("give --repair or --accept-loss, not both: repair first, and then accept what is left")
		case cmd.Flag("from-copy").Changed && (!flags.repair || flags.fromCopy == ""):
			return usagef("--from-copy takes the URL of a replica, and goes with --repair")
		case flags.undoRewrites && !flags.repair:
			return usagef("--undo-rewrites goes with --repair")
		case flags.yes && !flags.repair && !flags.acceptLoss:
			return usagef("--yes goes with --repair or --accept-loss")
		case *isRemote && (flags.repair || flags.acceptLoss):
			return usagef("--repair and --accept-loss run on this machine: leave out --remote, " +
				"and give the days of the findings with --from and --to")
		}
		days, err := dayFlags.days()
		if err != nil {
			return err
		}
		client, err := a.jobClientIf(ctx, *isRemote)
		if err != nil {
			return err
		}
		opened, err := a.openToVerify(ctx, flags)
		if err != nil {
			return err
		}
		report, err := a.runVerify(ctx, client, opened, days, flags)
		if err != nil {
			return err
		}
		return a.printVerification(verification{Report: report, flags: flags}, opened, *asJSON)
	})
	return cmd
}

// openToVerify also opens an archive whose archive.json is damaged, and an empty place that a copy is to fill.
func (a *app) openToVerify(ctx context.Context, flags verifyFlags) (*archive.Archive, error) {
	opened, err := a.openArchive(ctx)
	if errors.Is(err, archive.ErrSettingsDamaged) {
		var stored store.Store
		if stored, err = a.archiveStore(ctx); err == nil {
			opened, err = archive.OpenDamaged(ctx, stored, iceberg.With(a.icebergCatalog))
		}
	}
	switch {
	case err != nil:
		return nil, err
	case flags.acceptLoss && a.stack.Changed && opened.SettingsLost() != nil:
		return nil, fmt.Errorf("the stack still has the settings, so their loss cannot be accepted: %w",
			opened.SettingsLost())
	case flags.fromCopy != "" && !opened.Manifest.Stored():
		return opened, nil
	}
	return opened, opened.MustExist(ctx)
}

func (a *app) runVerify(
	ctx context.Context, client *stepfn.Client, opened *archive.Archive, days format.Days, flags verifyFlags,
) (report *verify.Report, err error) {
	options := verify.RepairOptions{
		Options:      verify.Options{Days: days, Quick: flags.quick},
		UndoRewrites: flags.undoRewrites,
		Write:        flags.yes,
	}
	glue, err := a.catalogOf(ctx, opened.Store(), opened.Manifest)
	if err != nil {
		return nil, err
	}
	options.Projected, options.Outlying, err = catalog.ShownDays(ctx, glue, opened)
	if err != nil {
		return nil, err
	}
	if flags.fromCopy != "" {
		options.Replica, err = a.openReplica(ctx, flags.fromCopy)
		if err != nil {
			return nil, err
		}
	}
	defer a.sayIfRaised(opened, opened.HasLedger())
	bar := display.NewBar(a.Printer, "verify", -1)
	defer bar.Finish()
	ctx = ui.With(ctx, bar)
	switch {
	case client != nil:
		report, err = a.verifyRemotely(ctx, client, options.Options)
	case flags.repair:
		report, err = maintain.Repair(ctx, opened, options)
	case flags.acceptLoss:
		report, err = verify.AcceptLoss(ctx, opened, options)
	default:
		report, err = verify.Run(ctx, opened, options.Options)
	}
	if _, refused := errors.AsType[*verify.Refusal](err); refused || isAdvised(err) {
		return nil, err
	}
	if err != nil && flags.yes {
		return nil, fmt.Errorf("%w\nWhat was done stays, and the rest is not done: run the command again to finish",
			err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nThe archive is not verified to its end: run the command again to go on", err)
	}
	return report, nil
}

func (a *app) verifyRemotely(
	ctx context.Context, client *stepfn.Client, options verify.Options,
) (*verify.Report, error) {
	outcome, err := a.runJob(ctx, client, stepfn.Task{Verify: &options})
	return outcome.Verify, cmp.Or(err, outcome.Err())
}

// openReplica refuses a place that holds no archive, so that a mistyped name does not pass for "no copy".
func (t *target) openReplica(ctx context.Context, url string) (store.Store, error) {
	stored, err := t.openStore(ctx, url)
	if err != nil {
		return nil, err
	}
	replica, err := archive.Open(ctx, stored)
	if err == nil {
		err = replica.MustExist(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("--from-copy: %w", err)
	}
	return stored, nil
}

func (a *app) printVerification(v verification, opened *archive.Archive, asJSON bool) error {
	if !opened.HasLedger() && v.flags.fromCopy == "" && opened.SettingsLost() == nil {
		a.Warnf("this archive has format 1, which has no ledger, so a missing file is not noticed. " +
			"ttlarchive compact, or a stack's maintainer, gives it one")
	}
	if v.VersionsDenied {
		a.Warnf("these credentials lack s3:ListBucketVersions, so a deleted file that was never merged " +
			"is not noticed")
	}
	if v.flags.acceptLoss && v.flags.yes && opened.SettingsLost() != nil {
		a.Sayf("archive.json now has the default settings: give your own again with the next ingest")
	}
	if v.Resumed > 0 {
		a.Sayf("this finishes a run that was cut short, and did not read again the %s that it found sound",
			ui.Count(v.Resumed, "object"))
	}
	if v.Problems == nil {
		v.Problems = []*store.Problem{} // [] in JSON, as the other verbs print it
	}
	if err := a.Result(asJSON, v); err != nil {
		return err
	}
	if v.Rewritten > 0 {
		a.Sayf("a rewrite dropped %s, or attributes of them, that today's settings would keep: "+
			"add --undo-rewrites to bring those back", ui.Count(v.Rewritten, "row"))
	}
	if v.ExpiredForGood > 0 {
		a.Sayf("retention deleted %s that the setting would now keep, and no copy of them is left",
			ui.Count(v.ExpiredForGood, "file"))
	}
	preview := !v.flags.yes
	switch {
	case v.flags.repair && preview && len(v.Repaired) > 0:
		a.Sayf("nothing was changed: add --yes to bring back %s", ui.Count(len(v.Repaired), "object"))
	case v.flags.repair && len(v.Losses()) > 0:
		a.Sayf("no sound copy was found of %s: name a replica with --from-copy", ui.Count(len(v.Losses()), "object"))
	case v.flags.acceptLoss && preview:
		a.Sayf("nothing was changed: add --yes to record that what is missing will not come back")
	}
	if len(v.Problems) == 0 {
		return nil
	}
	return fmt.Errorf("found %s: follow the advice beside each, and verify again",
		ui.Count(len(v.Problems), "problem"))
}

type verification struct {
	*verify.Report
	flags verifyFlags
}

func (v verification) String() string {
	var text strings.Builder
	line := func(format string, args ...any) {
		text.WriteString(ui.Printable(fmt.Sprintf(format, args...)))
		text.WriteByte('\n')
	}
	for _, problem := range v.Problems {
		line("%v", problem)
	}
	for _, repaired := range v.Repaired {
		if v.flags.yes {
			line("%s: brought back from %s", repaired.URL, repaired.From)
		} else {
			line("%s: would be brought back from %s", repaired.URL, repaired.From)
		}
	}
	for _, loss := range v.AcceptedLosses {
		extent := "and whole days may have gone with it"
		if loss.HoldsNoRows {
			extent = "and it is not looked for again"
		} else if loss.Day != nil {
			extent = fmt.Sprintf("with %s of %v", ui.Count(loss.Rows, "row"), loss.Day)
		}
		line("%s: its loss was accepted on %s, %s", loss.URL, loss.Accepted.Format(time.DateOnly), extent)
	}
	for _, day := range slices.Sorted(maps.Keys(v.Lacking)) {
		line("%v lacks %s, which ttlarchive compact --rewrite would fill", day, strings.Join(v.Lacking[day], ", "))
	}
	return fmt.Sprintf("%s%s, %s, %s: %s", &text, ui.Count(v.Files, "file"), ui.Count(v.Rows, "row"),
		ui.Size(v.Bytes), ui.Count(len(v.Problems), "problem"))
}
