package ui

import "context"

// Reporter hears what work has to say while it runs. Its result is returned, and does not go here.
// The methods may be called concurrently.
type Reporter interface {
	// Step counts one more of so many steps as done.
	Step(total int)
}

type reporterKey struct{}

// With returns a context whose work reports to r.
func With(ctx context.Context, r Reporter) context.Context {
	return context.WithValue(ctx, reporterKey{}, r)
}

// From returns the context's reporter, or one that says nothing.
func From(ctx context.Context) Reporter {
	if r, found := ctx.Value(reporterKey{}).(Reporter); found {
		return r
	}
	return silent{}
}

type silent struct{}

func (silent) Step(int) {}
