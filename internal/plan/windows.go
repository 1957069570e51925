package plan

import (
	"strings"
	"time"
	_ "time/tzdata" // the operator's image has no files but itself

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"holdfast.dev/holdfast/api/v1alpha1"
)

const (
	day       = 24 * time.Hour
	maxWindow = 31 * day
)

var cronParser = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// window is a v1alpha1.Window that has been parsed. Its schedule runs on wall-clock readings, held as times in UTC.
type window struct {
	schedule cron.Schedule
	duration time.Duration
	zone     *time.Location
}

func windowsOf(spec *v1alpha1.StatefulClusterSpec) ([]window, error) {
	windows := make([]window, len(spec.Rollout.Windows))
	for i, given := range spec.Rollout.Windows {
		var err error
		if windows[i], err = parseWindow(given, rolloutPath.Child("windows").Index(i)); err != nil {
			return nil, err
		}
	}
	return windows, nil
}

func parseWindow(given v1alpha1.Window, path *field.Path) (w window, err error) {
	invalid := func(why string) error { return field.Invalid(path.Child("schedule"), given.Schedule, why) }
	text := strings.TrimSpace(given.Schedule)
	if strings.Contains(text, "=") || strings.HasPrefix(text, "@every") {
		return w, invalid(`must be the five fields of cron, such as "0 2 * * SAT"; a time zone goes in timeZone`)
	}
	if w.schedule, err = cronParser.Parse("TZ=UTC " + text); err != nil {
		return w, invalid(`must be the five fields of cron, such as "0 2 * * SAT", with Sunday as 0 or SUN: ` + err.Error())
	}
	if w.schedule.Next(time.Unix(0, 0)).IsZero() {
		return w, invalid("names a day that does not exist")
	}
	if w.duration, err = given.Duration.Parse(path.Child("duration")); err != nil {
		return w, err
	} else if w.duration > maxWindow {
		return w, field.Invalid(path.Child("duration"), given.Duration, "must be at most 744h")
	}
	if w.zone, err = time.LoadLocation(strings.TrimSpace(given.TimeZone)); err != nil || w.zone == time.Local {
		return w, field.Invalid(path.Child("timeZone"), given.TimeZone, "must be a name from the tz database, such as Europe/Berlin")
	}
	return w, nil
}

// nextOpen returns now if any window is open or there is none, and otherwise when the next one opens.
func nextOpen(windows []window, now time.Time) time.Time {
	first := now
	for i, w := range windows {
		if opens := w.nextOpen(now); i == 0 || opens.Before(first) {
			first = opens
		}
	}
	return first
}

// nextOpen looks a little further each way around a change of the clocks, where readings and instants differ in order.
func (w window) nextOpen(now time.Time) (first time.Time) {
	earliest := now.Add(-w.duration)
	for reading := w.schedule.Next(w.reading(earliest).Add(-w.shift(earliest))); !reading.IsZero(); reading = w.schedule.Next(reading) {
		opens := w.instant(reading)
		if !opens.After(now) && opens.After(earliest) {
			return now
		}
		if opens.After(now) && (first.IsZero() || opens.Before(first)) {
			first = opens
		}
		if !first.IsZero() && opens.Sub(first) >= w.shift(first) {
			break
		}
	}
	return first
}

// shift is how far the clocks change within a day of an instant.
func (w window) shift(instant time.Time) time.Duration {
	return (w.reading(instant.Add(day)).Sub(w.reading(instant.Add(-day))) - 2*day).Abs()
}

func (w window) reading(instant time.Time) time.Time {
	_, offset := instant.In(w.zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// instant returns when the clocks first show a reading. One that they skip comes as if they had not changed.
func (w window) instant(reading time.Time) time.Time {
	under := func(offsetAt time.Time) time.Time { return reading.Add(offsetAt.Sub(w.reading(offsetAt))) }
	before, after := under(reading.Add(-day)), under(reading.Add(day))
	if !w.reading(before).Equal(reading) && w.reading(after).Equal(reading) {
		return after
	}
	return before
}
