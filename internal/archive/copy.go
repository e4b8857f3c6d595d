package archive

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"

	"ttlarchive/internal/archive/marker"
	"ttlarchive/internal/archive/rule"
	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
	"ttlarchive/internal/store"
)

// Copy is a copy of a data file outside the archive's current objects.
type Copy struct {
	// In is the archive's Versions, or a Replica.
	In *Archive
	File
}

// Replica returns the data files in another store, for listing and reading.
func (a *Archive) Replica(s store.Store) *Archive {
	replica := *a
	replica.store = s
	replica.noncurrent = false
	return &replica
}

// CheckCopy reads a whole copy. It returns a *store.Problem if that does not match its name.
func CheckCopy(ctx context.Context, c Copy) error {
	_, err := c.In.describe(ctx, c.File)
	return err
}

// BringBack makes a copy's rows current again, as far as the rule keeps them. An
// erased row is not stored even for a moment.
func (a *Archive) BringBack(ctx context.Context, c Copy, erasures *Erasures) error {
	decisions, err := a.decisionsForCopies(ctx, c.Day)
	if err != nil {
		return err
	}
	request := Replacement{Day: c.Day, Inputs: []File{c.File}, Erasures: erasures}
	r, err := a.newReplacer(request, c.In, decisions)
	if err != nil {
		return err
	}
	unchanged := !decisions.Record.IsRetired(c.Name())
	judge := decisions.For(deletedSource(c.File, erasures))
	options := ReadOptions{Thorough: true, OnOpen: func(_ File, content *format.File) error {
		unchanged = unchanged && content.HasFieldIDs(*a.declared.Load())
		return nil
	}}
	err = c.In.Visit(ctx, c.File, options, func(row *query.Candidate) error {
		verdict, err := judge.Judge(ctx, row)
		unchanged = unchanged && verdict.Drop == rule.None && verdict.Without == nil &&
			verdict.Finding.Outcome != marker.Redacted
		return err
	})
	if err != nil {
		return err
	}
	if !unchanged {
		result, err := r.run(ctx, r.replaceInputs)
		return cmp.Or(err, result.Problems.first())
	}
	if err := a.putCopy(ctx, c); err != nil {
		return err
	}
	file := File{Object: store.Object{Key: c.Name(), Size: c.Size}, DataName: c.DataName}
	return a.adopt(ctx, file, decisions.Record)
}

// deletedSource describes a copy to the rule. Progress speaks of current files, so every marker counts.
func deletedSource(file File, erasures *Erasures) rule.Source {
	source := sourceOf(file, erasures.Pending(marker.Checked{}))
	source.Deleted = true
	return source
}

// putCopy goes through the disk, so that the bytes that it checks are those that it stores.
func (a *Archive) putCopy(ctx context.Context, c Copy) error {
	temp, err := store.NewTempFile()
	if err != nil {
		return err
	}
	defer temp.Remove()
	if err := c.In.copyChecked(ctx, temp, c.File); err != nil {
		return err
	}
	return a.store.Create(ctx, c.Name(), temp)
}

// copyChecked reads all of a file, in few requests. It returns a *store.Problem if that does not match its name.
func (a *Archive) copyChecked(ctx context.Context, to io.Writer, file File) error {
	digest := sha256.New()
	source := io.NewSectionReader(store.NewReader(ctx, a.store, file.Object), 0, file.Size)
	_, err := io.CopyBuffer(io.MultiWriter(to, digest), source, make([]byte, min(file.Size+1, wholeBytes)))
	if problem := store.Unreadable(a.store.URL(file.Key()), err); problem != nil {
		return problem
	}
	if err == nil && format.ShortHash(digest.Sum(nil)) != file.Hash {
		return &store.Problem{URL: a.store.URL(file.Key()), Cause: errHash}
	}
	return err
}
