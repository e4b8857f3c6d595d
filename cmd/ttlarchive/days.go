package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ttlarchive/internal/format"
	"ttlarchive/internal/query"
)

// dayFlags are --from and --to.
type dayFlags struct{ cmd *cobra.Command }

func addDayFlags(cmd *cobra.Command) dayFlags {
	cmd.Flags().String("from", "", "the first `day` of deletion, in UTC: 2026-12-01, or 7d for 7 days ago")
	cmd.Flags().String("to", "", "the last `day` of deletion, included")
	return dayFlags{cmd: cmd}
}

func (f dayFlags) days() (days format.Days, err error) {
	if days.From, err = f.day("from"); err != nil {
		return days, err
	}
	if days.To, err = f.day("to"); err != nil {
		return days, err
	}
	if days.From != nil && days.To != nil && *days.From > *days.To {
		return days, usagef("--from %v is after --to %v", days.From, days.To)
	}
	return days, nil
}

// day returns nil if the flag was not given.
func (f dayFlags) day(name string) (*format.Day, error) {
	flag := f.cmd.Flag(name)
	if !flag.Changed {
		return nil, nil
	}
	day, err := parseDayOrAge(flag.Value.String())
	if err != nil {
		return nil, usagef("--%s: %w", name, err)
	}
	return &day, nil
}

// parseDayOrAge reads a date, or an age in days such as 7d, which stands for that whole day.
func parseDayOrAge(text string) (format.Day, error) {
	end, err := query.ParseEnd(text, time.Now())
	if err != nil || end.Time != nil && !strings.HasSuffix(text, "d") {
		return 0, fmt.Errorf("%q is not a day such as 2026-12-25, or an age in days such as 7d", text)
	}
	return *end.Day, nil
}

// addTimeFlags is addDayFlags for a verb that also takes times.
func addTimeFlags(cmd *cobra.Command) dayFlags {
	cmd.Flags().String("from", "",
		"the first `time` of deletion: a UTC day, a time in RFC 3339, or an age such as 3h or 7d")
	cmd.Flags().String("to", "", "the last `time` of deletion, included")
	return dayFlags{cmd: cmd}
}

// ends returns the range that --from and --to give as times.
func (f dayFlags) ends() (from, to query.End, err error) {
	var ends [2]query.End
	now := time.Now()
	for i, name := range []string{"from", "to"} {
		flag := f.cmd.Flag(name)
		if !flag.Changed {
			continue
		}
		ends[i], err = query.ParseEnd(flag.Value.String(), now)
		if err != nil {
			return from, to, usagef("--%s: %w", name, err)
		}
	}
	if !new(query.Selector).Between(ends[0], ends[1]) {
		return from, to, usagef("--from %s is after --to %s", f.cmd.Flag("from").Value, f.cmd.Flag("to").Value)
	}
	return ends[0], ends[1], nil
}

// narrow applies the flags of addTimeFlags to a selector.
func (f dayFlags) narrow(picked *query.Selector) error {
	from, to, err := f.ends()
	if err == nil {
		picked.Between(from, to)
	}
	return err
}

// inWords says what the flags of addTimeFlags select, once they are checked. It is empty if neither is given.
func (f dayFlags) inWords() string {
	from, to, _ := f.ends()
	var ends []string
	if from.Day != nil {
		ends = append(ends, "from "+describeEnd(from, "start"))
	}
	if to.Day != nil {
		ends = append(ends, "up to "+describeEnd(to, "end"))
	}
	if ends == nil {
		return ""
	}
	return "--from and --to are times of deletion, not of creation or expiry: this takes what was deleted " +
		strings.Join(ends, " ") + "."
}

func describeEnd(end query.End, edge string) string {
	if end.Time != nil {
		return end.Time.UTC().Format(time.RFC3339)
	}
	return fmt.Sprintf("the %s of %v in UTC", edge, end.Day)
}
