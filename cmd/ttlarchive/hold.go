package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/store"
	"ttlarchive/internal/ui"
)

// holdDelay is a variable so that tests need not wait.
var holdDelay = archive.HoldDelay

type holdOptions struct {
	reference, release string
	list, yes, asJSON  bool
}

func (a *app) hold() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hold",
		Short: "Keep items whole, whatever retention or an erasure says",
		Long: `Keep the selected items whole until the hold is released, and those that arrive
later too. Retention, erasures and rewrites leave them. A hold stores only hashes
of the values, and brings back nothing that was erased before it.

Without --yes, only print a preview. With it, the command takes 30 seconds, by
which time every running job obeys the hold.`,
		Example: `  ttlarchive hold --archive ./archive --where UserID=U001 --reference CASE-17 --yes
  ttlarchive hold --archive ./archive --list
  ttlarchive hold --stack sessions --release 5b5b048c71fd909061f9b6a50da084d1 --yes`,
		Args: noArgs,
	}
	selection := &selection{dayFlags: addTimeFlags(cmd), stdin: a.stdin, forErasure: true}
	selection.addTermFlags()
	var options holdOptions
	flags := cmd.Flags()
	flags.StringVar(&options.reference, "reference", "", referenceHelp)
	flags.BoolVar(&options.list, "list", false, "list the holds, the released ones too")
	flags.StringVar(&options.release, "release", "", "end the hold with this `id`")
	yesFlag(cmd, &options.yes)
	asJSON := jsonFlag(cmd)

	cmd.RunE = verb(func(ctx context.Context, _ []string) error {
		options.asJSON = *asJSON
		switch {
		case options.list:
			if err := refuseOtherFlags(cmd, "list", "json"); err != nil {
				return err
			}
			return a.listHolds(ctx, options)
		case cmd.Flag("release").Changed:
			if err := refuseOtherFlags(cmd, "release", "json", "yes", "dry-run"); err != nil {
				return err
			}
			return a.releaseHold(ctx, options)
		}
		return a.placeHold(ctx, selection, options)
	})
	return cmd
}

// refuseOtherFlags keeps a selection from seeming to narrow what the first of the allowed flags does.
func refuseOtherFlags(cmd *cobra.Command, allowed ...string) (err error) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains(allowed, flag.Name) {
			err = usagef("--%s does not go with --%s", flag.Name, allowed[0])
		}
	})
	return err
}

// listedHold is a hold as users see it.
type listedHold struct {
	ID        string     `json:"id"`
	Reference string     `json:"reference"`
	Placed    *time.Time `json:"placed"` // nil if its object is missing or damaged
	Released  *time.Time `json:"released"`
}

func listingOf(hold *marker.Hold) listedHold {
	listed := listedHold{ID: hold.ID}
	if hold.Marker != nil {
		listed.Reference = hold.Reference
		listed.Placed = &hold.Moment
	}
	if !hold.InForce() {
		listed.Released = &hold.Released
	}
	return listed
}

func (a *app) listHolds(ctx context.Context, options holdOptions) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	holds, err := opened.Holds(ctx)
	if err != nil {
		return err
	}
	var listed []listedHold
	for _, hold := range holds.ByAge() {
		listed = append(listed, listingOf(hold))
	}
	if listed == nil {
		a.Sayf("there are no holds")
		return nil
	}
	return errors.Join(ui.PrintList(a.Printer, options.asJSON, listed, holdTable), opened.MustHaveHolds(holds))
}

func holdTable(holds []listedHold) string {
	var table ui.Table
	table.Add("ID", "PLACED", "RELEASED", "REFERENCE")
	for _, hold := range holds {
		table.Add(hold.ID, ui.TimeOrDash(hold.Placed), ui.TimeOrDash(hold.Released), hold.Reference)
	}
	return table.String()
}

// placement is what placing a hold did, or would do.
type placement struct {
	Preview bool `json:"preview"`
	listedHold
	// Rows counts the stored rows that it selects, and Untested those that it holds because it cannot test them.
	Rows     int64 `json:"rows"`
	Untested int   `json:"untested"`
}

func (p placement) String() string {
	rows := ui.Count(p.Rows, "row")
	if p.Untested > 0 {
		rows += fmt.Sprintf(", %s that it cannot test", ui.Count(p.Untested, "row"))
	}
	rows += ", and what matches in the quarantine or arrives later"
	if p.Preview {
		return "Nothing was changed. With --yes, this would hold " + rows
	}
	return fmt.Sprintf("Held: %s\nId: %s", rows, p.ID)
}

func (a *app) placeHold(ctx context.Context, s *selection, options holdOptions) error {
	picked, err := s.selector()
	switch {
	case err != nil:
		return err
	case picked.Terms == nil && !s.cmd.Flag("keys").Changed:
		return usagef("nothing is selected: give --pk, --keys, a prefix, --where or --anywhere")
	}
	if err := checkReference(options.reference); err != nil {
		return err
	}
	opened, err := a.openFor(ctx, s, &picked)
	if err != nil {
		return err
	}
	done := placement{Preview: !options.yes, listedHold: listedHold{Reference: options.reference}}
	if err := a.countHeld(ctx, opened, &picked, &done); err != nil {
		return err
	}
	if done.Preview {
		return a.Result(options.asJSON, done)
	}
	defer a.sayIfRaised(opened, opened.HasLedger())
	hold, err := opened.PlaceHold(ctx, &picked, options.reference)
	if err == nil {
		a.Sayf("the hold is stored. Waiting %v, for the jobs that are running", holdDelay)
		select {
		case <-time.After(holdDelay):
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nThe rows may not be safe yet: run the command again", err)
	}
	done.listedHold = listingOf(hold)
	return a.Result(options.asJSON, done)
}

// countHeld also refuses a selection that cannot be what the user means, since its rows would not be safe.
func (a *app) countHeld(ctx context.Context, opened *archive.Archive, picked *query.Selector, done *placement) error {
	err := refuseImpossible(ctx, opened, picked, "hold")
	if err != nil {
		return err
	}
	paths := pathcheck.ForSelector(picked)
	search := &archive.Query{Selector: *picked, SkipDamaged: true}
	done.Rows, err = opened.Count(ui.Quiet(ctx), search)
	if err != nil {
		return err
	}
	done.Untested = search.Untested
	if err := paths.Refusal(); err != nil {
		return usagef("%w. Nothing was changed", err)
	}
	for _, problem := range search.Problems {
		a.Warnf("its rows are held too, but not counted: %v", problem)
	}
	if done.Rows == 0 {
		a.Warnf("no row matches now: check the spelling and the case of each name and value")
	}
	a.warnOfUnmetKeys(picked)
	return nil
}

// release is what releasing a hold did, or would do.
type release struct {
	Preview bool `json:"preview"`
	listedHold
}

func (r release) String() string {
	const effect = "Unless another hold keeps its rows, retention and the erasures that waited for it take them"
	name := fmt.Sprintf("the hold %s (reference %q)", r.ID, r.Reference)
	if r.Released == nil {
		return fmt.Sprintf("Nothing was changed. With --yes, this would release %s\n%s", name, effect)
	}
	return fmt.Sprintf("Released at %s: %s\n%s", r.Released.Format(time.RFC3339), name, effect)
}

func (a *app) releaseHold(ctx context.Context, options holdOptions) error {
	opened, err := a.openExisting(ctx)
	if err != nil {
		return err
	}
	holds, err := opened.Holds(ctx)
	if err != nil {
		return err
	}
	hold := holds.Find(options.release)
	if hold == nil {
		return usagef("no hold has the id %q: ttlarchive hold --list shows them", options.release)
	}
	if options.yes && hold.InForce() {
		err = hold.Release(ctx, opened.Store(), time.Now())
	}
	if store.IsDenied(err) {
		return fmt.Errorf("%w\nThe hold stays. Releasing takes the policy in the stack's output ReleasePolicyArn", err)
	}
	if err != nil {
		return err
	}
	return a.Result(options.asJSON, release{Preview: !options.yes, listedHold: listingOf(hold)})
}
