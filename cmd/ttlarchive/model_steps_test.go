package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/load/importer/importertest"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

// step is something that a user or the stack does. It has made all its random choices, so that a history
// can be played again without some of its steps.
type step func(*history)

// dice draws steps.
type dice struct{ *rand.Rand }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func oneOf[T string | int | erasureFlags](d dice, options ...T) T {
	return options[d.IntN(len(options))]
}

// drawHistory returns the steps of a seed. Each history has only some themes, so that these meet often.
func drawHistory(seed uint64) (steps []step) {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	draws := []func() []step{single(d.arrival), single(d.upkeep), single(d.upkeep)}
	themes := []func() []step{
		d.mistake, d.mistake, single(d.erase), single(d.export), single(d.vandalism), single(d.putBack),
		single(d.quarantine), single(d.rescue), single(d.undelete), single(d.setting),
	}
	for range 2 + d.IntN(4) {
		draws = append(draws, themes[d.IntN(len(themes))])
	}
	if d.oneIn(3) {
		steps = append(steps, turnIcebergOn)
	}
	steps = append(steps, d.arrival())
	for length := 6 + d.IntN(9); len(steps) < length; {
		drawn := draws[d.IntN(len(draws))]()
		at := len(steps)
		if len(steps) > 3 && d.oneIn(3) { // so that it may come between a mistake and its correction
			at -= 1 + d.IntN(2)
		}
		steps = slices.Insert(steps, at, drawn...)
	}
	if d.oneIn(3) {
		steps = append(steps, repair(true))
	}
	return withHolds(seed, withIndexAccidents(seed, withRetentionRules(seed, withRedactions(seed, steps))))
}

func single(draw func() step) func() []step { return func() []step { return []step{draw()} } }

// batch draws some lives, and returns the records of those that have ended when it is called.
func (d dice) batch() func() []sighting {
	picked := d.Uint64()
	if d.oneIn(3) {
		picked |= d.Uint64()
	}
	return func() []sighting {
		return sightingsOf(fromStream, func(l *life) bool {
			return picked>>slices.Index(lives, l)&1 == 1 && l.deleted.Before(time.Now())
		})
	}
}

func (d dice) arrival() step {
	records := d.batch()
	if d.oneIn(2) {
		return func(h *history) {
			h.log("# the archiver stores %s", namesOf(records()))
			h.deliver(h.bucket, h.settings(), records())
			h.archived(records())
		}
	}
	return func(h *history) {
		batch := records()
		if len(batch) == 0 {
			return
		}
		events := "s3://inputs/" + namesOf(batch) + ".json"
		h.put(h.inputs, namesOf(batch)+".json", []byte(strings.Join(textsOf(batch), "\n")))
		if h.write("ingest", events) {
			h.archived(batch)
		} else if !h.settingsLost() {
			h.perhapsArchived(batch)
		}
	}
}

func withWrongKey(text settings.Text) settings.Text {
	text.PartitionKey = "Wrong"
	return text
}

func (d dice) quarantine() step {
	records := d.batch()
	if d.oneIn(3) {
		return replayQuarantine
	}
	return func(h *history) {
		h.log("# the archiver has a wrong PartitionKey, and quarantines %s", namesOf(records()))
		h.deliver(h.bucket, withWrongKey(h.settings()), records())
		for _, s := range records() {
			h.quarantined(s, h.keeps(s), h.keeps(s))
		}
	}
}

func replayQuarantine(h *history) {
	if succeeded := h.write("replay"); !h.settingsLost() {
		h.replayed(succeeded)
	}
}

func (d dice) upkeep() step {
	switch d.IntN(10) {
	case 0, 1, 2:
		return compactAll
	case 3, 4, 5:
		return runMaintainer
	case 6:
		return (*history).verifyMissesNothing
	case 7:
		return func(h *history) {
			h.log("# two days pass")
			time.Sleep(48 * time.Hour)
		}
	}
	return repair(d.oneIn(3))
}

func compactAll(h *history) { h.write("compact") }

func turnIcebergOn(h *history) {
	h.iceberg = true
	h.log("# deploy with Iceberg=on")
	h.deploy()
}

func runMaintainer(h *history) {
	h.log("# the maintainer runs")
	time.Sleep(time.Hour)
	_, err := h.maintainer().Run(h.t.Context())
	if succeeded := h.judgeWriter("the maintainer", err); !h.settingsLost() {
		h.replayed(succeeded)
		h.retained(succeeded)
	}
}

func rewrite(h *history) {
	if succeeded := h.write("compact", "--rewrite", "--yes"); !h.settingsLost() {
		h.rewritten(succeeded)
	}
}

// repair may exit 1, for what only a compaction mends. The checks that follow show whether it did its part.
func repair(undoRewrites bool) step {
	return func(h *history) {
		args := []string{"verify", "--repair", "--yes"}
		if undoRewrites {
			args = append(args, "--undo-rewrites")
			h.undone()
		}
		err := h.run(args...)
		h.repaired()
		if h.settingsLost() || h.markerLost() {
			h.fail("repair leaves the settings or a marker lost", "%v", err)
		}
	}
}

// change is a deploy with another setting. It waits while archive.json is lost, since it would write a new one.
func change(parameter string, edit func(*choices)) step {
	return func(h *history) {
		if h.settingsLost() {
			return
		}
		to := h.choices
		edit(&to)
		h.changed(to)
		h.log("# deploy with %s", parameter)
		h.deploy()
	}
}

func skipKind(kind string) step {
	parameter := "Skip=''"
	if kind != "" {
		parameter = "Skip=Kind=" + kind
	}
	return change(parameter, func(c *choices) { c.skip = kind })
}

func exclude(list string) step {
	return change("ExcludeAttributes='"+list+"'", func(c *choices) { c.exclude = list })
}

func retain(days int) step {
	return change("RetentionDays="+strconv.Itoa(days), func(c *choices) { c.retention = days })
}

func (d dice) setting() step {
	switch d.IntN(4) {
	case 0:
		return skipKind(oneOf(d, "", "lock", "order"))
	case 1:
		return exclude(oneOf(d, "", "Note", "Email", "Note,Email"))
	case 2:
		return retain(oneOf(d, 0, 1, 2, 3))
	}
	return rewrite
}

// mistake is a wrong setting, what makes it bite, and mostly its correction.
func (d dice) mistake() []step {
	var steps []step
	switch d.IntN(5) {
	case 0, 1:
		steps = []step{skipKind(oneOf(d, "lock", "order")), rewrite, skipKind(oneOf(d, "", "", "cart"))}
	case 2:
		steps = []step{exclude(oneOf(d, "Note", "Email", "Note,Email")), rewrite, exclude(oneOf(d, "", "", "Note"))}
	case 3:
		steps = []step{exclude(oneOf(d, "Note", "Email", "Note,Email")), d.arrival(), exclude(oneOf(d, "", "", "Note"))}
	default:
		steps = []step{retain(oneOf(d, 1, 2)), runMaintainer, retain(oneOf(d, 0, 0, 3))}
	}
	if d.oneIn(4) {
		return steps[:2]
	}
	return steps
}

// erasureFlags is a selection, as it is typed and as the oracle understands it.
type erasureFlags struct {
	flags, stdin string
	by           parts
	matches      func(*life) bool
}

func (d dice) erase() step { return d.eraseOnly("") }

// eraseOnly draws a redaction of a list of attributes, or without any an erasure of rows.
func (d dice) eraseOnly(redact string) step {
	of := lives[d.IntN(len(lives))]
	sameKey := func(l *life) bool { return l.pk == of.pk && l.sk == of.sk }
	sameUser := func(l *life) bool { return l.user == of.user }
	chosen := oneOf(d,
		erasureFlags{"--pk " + of.pk, "", partRow, func(l *life) bool { return l.pk == of.pk }},
		erasureFlags{"--pk " + of.pk + " --sk " + of.sk, "", partRow, sameKey},
		erasureFlags{"--keys -", of.pk + "\t" + of.sk, partRow, sameKey},
		erasureFlags{"--keys - --whole-keys", keyLine(of), partRow, sameKey},
		erasureFlags{"--pk-prefix " + of.pk[:2], "", partRow, func(l *life) bool { return l.pk[0] == of.pk[0] }},
		erasureFlags{"--sk-prefix " + of.sk[:2], "", partRow, func(l *life) bool { return l.sk[0] == of.sk[0] }},
		erasureFlags{"--where User=" + of.user, "", partRow, sameUser},
		erasureFlags{"--anywhere " + of.user, "", partRow, sameUser},
		erasureFlags{"--where Email=" + of.email(), "", partEmail, sameUser},
		erasureFlags{"--filter User='" + of.user + "'", "", partRow, sameUser},
		erasureFlags{"--filter Email='" + of.email() + "'", "", partEmail, sameUser},
		erasureFlags{"--mentions " + of.user + "@", "", partEmail, sameUser},
	)
	e := erasure{matches: chosen.matches, by: chosen.by}
	e.listed = strings.HasPrefix(chosen.flags, "--filter") || strings.HasPrefix(chosen.flags, "--mentions")
	args := append([]string{"erase", "--yes"}, strings.Fields(chosen.flags)...)
	if redact != "" {
		e.only = choices{exclude: redact}.excluded()
		args = append(args, "--redact", redact)
	}
	if d.oneIn(3) {
		e.days.From = new(format.Today(of.deleted))
		args = append(args, "--from", e.days.From.String())
	}
	if d.oneIn(4) {
		e.days.To = new(format.Today(of.deleted))
		args = append(args, "--to", e.days.To.String())
	}
	// A row that lacks an attribute cannot be tested for it, and then erase exits 1.
	testsAttributes := chosen.by != partRow || strings.HasPrefix(chosen.flags, "--anywhere")
	return func(h *history) {
		err := h.pipe(chosen.stdin, args...)
		lacking := slices.ContainsFunc(h.fates, func(f *fate) bool { return f.lacked != 0 }) || h.rewrittenOut != 0
		if h.settingsLost() || (!testsAttributes || !lacking) && len(h.holds) == 0 {
			h.judgeWriter("erase", err)
		}
		if !h.settingsLost() {
			h.erased(e)
		}
		if err == nil {
			h.checkIndexHasForgotten()
		}
	}
}

// keyLine names the stream's row of a life, as find --json does.
func keyLine(l *life) string {
	return fmt.Sprintf(`{"pk":%q,"sk":%q,"deleted_at":%q,"sequence_number":"%d","event_id":"event-%s"}`,
		l.pk, l.sk, l.deleted.Format(time.RFC3339), 100+slices.Index(lives, l), l.name)
}

func (d dice) export() step {
	from := evidence(d.IntN(len(exportTimes)))
	at := exportTimes[from]
	name, times := from.String(), fmt.Sprintf(`"exportTime":%q,`, at.Format(time.RFC3339))
	items := sightingsOf(from, func(l *life) bool { return l.written.Before(at) && l.deleted.After(at) })
	if d.oneIn(3) {
		begin := december(7, oneOf(d, 0, 11, 12))
		end := begin.Add(time.Duration(oneOf(d, 15, 24)) * time.Hour)
		from, name = fromIncremental, "incremental-"+begin.Format("02T15")+"-"+end.Format("02T15")
		times = fmt.Sprintf(`"exportFromTime":%q,"exportToTime":%q,`,
			begin.Format(time.RFC3339), end.Format(time.RFC3339))
		items = sightingsOf(from, func(l *life) bool { return !l.deleted.Before(begin) && l.deleted.Before(end) })
	}
	return func(h *history) {
		for key, content := range exportFiles(name, times, from, items) {
			h.put(h.inputs, name+"/"+key, content)
		}
		expired := slices.DeleteFunc(slices.Clone(items), func(s sighting) bool { return s.expires.After(time.Now()) })
		err := h.run("import", "s3://inputs/"+name)
		// Only the ledger can tell which of two exports is the later, and only for a row as it was imported.
		cannotTell := (h.forgetful || h.rewrittenOut != 0 || h.hasRedacted) && from.isFullExport()
		conflict := cannotTell && strings.Contains(h.lastOutput, "conflict")
		if err != nil && conflict || !h.judgeWriter("import", err) {
			if !h.settingsLost() {
				h.perhapsArchived(expired)
			}
			return
		}
		h.imported(expired)
	}
}

// exports has the files of each export by its name, since packing one takes long.
var exports = map[string]map[string][]byte{}

func exportFiles(name, times string, from evidence, items []sighting) map[string][]byte {
	if exports[name] == nil {
		exports[name] = map[string][]byte{}
		for key, file := range importertest.Export(modelTable, !from.isFullExport(), strings.Join(textsOf(items), "")) {
			if strings.HasSuffix(key, "manifest-summary.json") {
				file.Data = bytes.Replace(file.Data, []byte(`"tableArn"`), []byte(times+`"tableArn"`), 1)
			}
			exports[name][key] = file.Data
		}
	}
	return exports[name]
}

// rescue fills another archive, which has other typed columns, and brings its rows over in one of two ways.
func (d dice) rescue() step {
	rows, records := d.batch(), d.batch()
	merged, withQuarantine, byHand := !d.oneIn(3), d.oneIn(3), d.oneIn(2)
	erasedThere := ""
	if !byHand && d.oneIn(3) {
		erasedThere = lives[d.IntN(len(lives))].pk
	}
	return func(h *history) {
		other := new(storetest.Versioned)
		h.stores["s3://rescue"] = bucketAt{other, "s3://rescue/"}
		text := settings.Text{PartitionKey: "PK", SortKey: "SK", Columns: "Seen:string,User:string"}
		h.storeSettings(other, text)
		h.log("# deploy a new archive, s3://rescue, with Columns=%s", text.Columns)
		if erasedThere != "" {
			archivetest.Must(h.t, h.run("erase", "--yes", "--pk", erasedThere, "--archive", "s3://rescue"))
		}
		isErased := func(s sighting) bool { return s.pk == erasedThere }
		h.log("# its archiver stores %s", namesOf(rows()))
		h.deliver(other, text, rows())
		var waiting []sighting
		if withQuarantine {
			waiting = records()
			h.log("# and quarantines %s", namesOf(waiting))
			h.deliver(other, withWrongKey(text), waiting)
		}
		if merged {
			archivetest.Must(h.t, h.run("compact", "--archive", "s3://rescue"))
		}
		h.hasForeignRows = true
		if byHand {
			h.copyIn(other, rows(), waiting)
		} else {
			h.importArchive(slices.DeleteFunc(slices.Concat(rows(), waiting), isErased))
		}
	}
}

func (h *history) copyIn(other store.Store, rows, waiting []sighting) {
	for _, prefix := range []string{format.DataPrefix, format.QuarantinePrefix} {
		h.log("aws s3 sync s3://rescue/%s s3://archive/%[1]s", prefix)
		h.copyFrom(other, prefix)
	}
	h.copiedIn(rows)
	for _, s := range waiting {
		h.quarantined(s, allParts, allParts)
	}
}

// importArchive takes the other archive's quarantined records as rows too, since this one has the right key.
func (h *history) importArchive(batch []sighting) {
	if h.write("import", "s3://rescue") {
		h.archived(batch)
	} else if !h.settingsLost() {
		h.perhapsArchived(batch)
	}
}

func (d dice) vandalism() step {
	prefix := oneOf(d, "", format.ManifestKey, format.DataPrefix, format.DataPrefix, format.DataPrefix,
		format.QuarantinePrefix, format.ErasurePrefix, "tombstones/", "ledger/", "ledger/", "state/", "iceberg/")
	all, which := prefix == "" || d.oneIn(3), d.IntN(1000)
	return func(h *history) {
		keys := archivetest.Keys(h.t, h.bucket, prefix)
		switch {
		case len(keys) == 0:
			return
		case all:
			h.log("aws s3 rm --recursive s3://archive/%s", prefix)
		default:
			keys = keys[which%len(keys):][:1]
			h.log("aws s3 rm s3://archive/%s", keys[0])
		}
		archivetest.Must(h.t, h.bucket.Delete(h.t.Context(), keys...))
		h.vandalized(prefix)
	}
}

// putBack syncs a folder from a backup.
func (d dice) putBack() step {
	prefix, age, deleteOthers := oneOf(d, "ledger/", "ledger/", "state/"), 1+d.IntN(5), d.oneIn(2)
	return func(h *history) {
		taken := max(0, len(h.backups)-1-age)
		backup := h.backups[taken]
		command := fmt.Sprintf("aws s3 sync backup-after-step-%d/%s s3://archive/%[2]s", taken, prefix)
		if deleteOthers {
			command += " --delete"
			newer := without(archivetest.Keys(h.t, h.bucket, prefix), archivetest.Keys(h.t, backup, prefix))
			archivetest.Must(h.t, h.bucket.Delete(h.t.Context(), newer...))
		}
		h.log("%s", command)
		h.copyFrom(backup, prefix)
		h.vandalized(prefix)
	}
}

// undelete removes delete markers, which makes the newest version of each deleted object current again.
func (d dice) undelete() step {
	prefixes := []string{format.DataPrefix, format.QuarantinePrefix}
	switch d.IntN(4) {
	case 0:
		prefixes = append(prefixes, format.ErasurePrefix, "tombstones/", "ledger/", format.ManifestKey)
	case 1, 2:
		prefixes = prefixes[:1]
	}
	return func(h *history) {
		h.log("# remove the delete markers of %s", strings.Join(prefixes, " "))
		for _, prefix := range prefixes {
			for _, version := range slices.Backward(archivetest.Keys(h.t, h.bucket.Noncurrent(), prefix)) {
				if key, _ := store.SplitVersionKey(version); !h.has(key) {
					h.put(h.bucket, key, h.get(h.bucket.Noncurrent(), version))
					archivetest.Must(h.t, h.bucket.Noncurrent().Delete(h.t.Context(), version))
				}
			}
			h.undeleted(prefix)
		}
	}
}
