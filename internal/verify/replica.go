package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// Refusal is the error of a repair, or an accepted loss, that would do harm. Nothing has been changed.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

func refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// checkReplica refuses what is no copy of this archive. A repair takes in the
// replica's ledger and erasures, and those of a stranger would destroy rows.
func (r *repairer) checkReplica(ctx context.Context) error {
	if r.Replica == nil {
		return nil
	}
	ours := r.archive.Manifest
	theirs, err := archive.LoadManifest(ctx, r.Replica)
	if err == nil && ours.Stored() && theirs.Stored() && ours.Salt != theirs.Salt {
		return refuse("%s is another archive, and no copy of this one, as its %s has another salt: check the name. "+
			"To take in its rows, run ttlarchive import on it", r.Replica.URL(""), format.ManifestKey)
	}
	return err
}

// checkLineage is checkReplica for an archive that has no settings left to compare.
func (r *repairer) checkLineage(ctx context.Context) error {
	var created []time.Time
	for _, s := range []store.Store{r.archive.Store(), r.Replica} {
		snapshot, err := ledger.Open(s).Read(ctx, format.OneDay(format.Undated))
		if err != nil || snapshot.RootLost {
			return err
		}
		created = append(created, snapshot.Created)
	}
	if !created[0].Equal(created[1]) {
		return refuse("%s is another archive, and no copy of this one, as its ledger began at another time: "+
			"check the name", r.Replica.URL(""))
	}
	return nil
}

// checkReplicasErasures refuses a replica that has been erased from on its own.
func (r *repairer) checkReplicasErasures(ctx context.Context) error {
	if r.Replica == nil || r.trustsReplica {
		return nil
	}
	register, err := r.archive.Ledger().Erasures(ctx)
	if err != nil {
		return err
	}
	ours, err := keysIn(ctx, format.ErasurePrefix, r.archive.Store(), r.sources[0])
	if err != nil {
		return err
	}
	theirs, err := keysIn(ctx, format.ErasurePrefix, r.sources[1:]...)
	for _, key := range theirs {
		if _, registered := register[key]; !registered && !slices.Contains(ours, key) {
			return refuse("%s is an erasure that this archive has no trace of, and a repair would apply it here. "+
				"If it was made on this archive, copy it to %s and run this again. "+
				"If the copy has erasures of its own, use another copy", r.Replica.URL(key), r.archive.Store().URL(key))
		}
	}
	return err
}
