package plan

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"holdfast.dev/holdfast/api/v1alpha1"
)

func parse(given ...v1alpha1.Window) ([]window, error) {
	return windowsOf(&v1alpha1.StatefulClusterSpec{Rollout: v1alpha1.Rollout{Windows: given}})
}

func TestWhenAWindowOpens(t *testing.T) {
	// In 2027, Berlin's clocks skip from 2:00 to 3:00 on 28 March, and go back from 3:00 to 2:00 on 31 October.
	const berlin, newYork = "Europe/Berlin", "America/New_York"
	for _, test := range []struct{ name, schedule, duration, zone, now, opens string }{
		{"in UTC by default", "0 2 * * SAT", "4h", "", "2027-01-01T00:00", "2027-01-02T02:00"},
		{"from its first instant", "0 2 * * SAT", "4h", "", "2027-01-02T02:00", "2027-01-02T02:00"},
		{"until before its last", "0 2 * * sat", "4h", "", "2027-01-02T06:00", "2027-01-09T02:00"},
		{"across midnight", " 0 23 * * 5 ", "2h", "", "2027-01-02T00:30", "2027-01-02T00:30"},
		{"by a descriptor", "@daily", "1h", "", "2027-01-01T05:00", "2027-01-02T00:00"},
		{"in winter", "0 2 * * SAT", "4h", berlin, "2027-03-26T12:00", "2027-03-27T01:00"},
		{"in summer", "0 2 * * SAT", "4h", berlin, "2027-03-27T12:00", "2027-04-03T00:00"},
		{"at a time that is skipped", "30 2 * * SUN", "1h", berlin, "2027-03-27T12:00", "2027-03-28T01:30"},
		{"likewise west of Greenwich", "30 2 * * SUN", "1h", newYork, "2027-03-13T12:00", "2027-03-14T07:30"},
		{"at the first of a time that comes twice", "30 2 * * SUN", "30m", berlin, "2027-10-30T12:00", "2027-10-31T00:30"},
		{"and not at the second", "30 2 * * SUN", "30m", berlin, "2027-10-31T01:35", "2027-11-07T01:30"},
		{"for its whole length in a short night", "0 1 * * SUN", "4h", berlin, "2027-03-28T03:59", "2027-03-28T03:59"},
		{"and no longer in a long one", "0 1 * * SUN", "4h", berlin, "2027-10-31T03:00", "2027-11-07T00:00"},
	} {
		t.Run(test.name, func(t *testing.T) {
			const layout = "2006-01-02T15:04"
			g := NewWithT(t)
			windows, err := parse(v1alpha1.Window{Schedule: test.schedule, Duration: v1alpha1.Duration(test.duration), TimeZone: test.zone})
			g.Expect(err).NotTo(HaveOccurred())
			now, err := time.Parse(layout, test.now)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(nextOpen(windows, now).UTC().Format(layout)).To(Equal(test.opens))
		})
	}
}

func TestADailyWindowOpensOnceADayWhateverTheClocksDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := NewWithT(t)
		zone := rapid.SampledFrom([]string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Asia/Kolkata"}).Draw(t, "zone")
		hour, minute := rapid.IntRange(0, 4).Draw(t, "hour"), rapid.IntRange(0, 59).Draw(t, "minute")
		windows, err := parse(v1alpha1.Window{Schedule: fmt.Sprintf("%d %d * * *", minute, hour), Duration: "20m", TimeZone: zone})
		g.Expect(err).NotTo(HaveOccurred())

		now, offTime := time.Date(2026, 12, 31, 12, 0, 0, 0, windows[0].zone), 0
		for dayOfYear := 1; dayOfYear <= 365; dayOfYear++ {
			opens := nextOpen(windows, now)
			now = opens.Add(20 * time.Minute)
			local, last := opens.In(windows[0].zone), now.Add(-time.Second)
			if local.YearDay() != dayOfYear || !nextOpen(windows, last).Equal(last) {
				t.Fatalf("day %d: it opens at %s, or has closed by %s", dayOfYear, local, last)
			}
			if local.Hour() != hour || local.Minute() != minute {
				offTime++
			}
		}
		g.Expect(offTime).To(BeNumerically("<=", 1), "only a time that is skipped moves")
	})
}

func TestABadWindowNamesItsField(t *testing.T) {
	for given, field := range map[v1alpha1.Window]string{
		{Schedule: "", Duration: "1h"}:                                    "schedule",
		{Schedule: "0 0 2 * * SAT", Duration: "1h"}:                       "schedule",
		{Schedule: "0 2 * * 7", Duration: "1h"}:                           "schedule",
		{Schedule: "0 2 30 2 *", Duration: "1h"}:                          "schedule",
		{Schedule: "@every 1h", Duration: "1h"}:                           "schedule",
		{Schedule: "CRON_TZ=UTC 0 2 * * *", Duration: "1h"}:               "schedule",
		{Schedule: "0 2 * * *", Duration: "4"}:                            "duration",
		{Schedule: "0 2 * * *", Duration: "9999h"}:                        "duration",
		{Schedule: "0 2 * * *", Duration: "1h", TimeZone: "Berlin"}:       "timeZone",
		{Schedule: "0 2 * * *", Duration: "1h", TimeZone: "Local"}:        "timeZone",
		{Schedule: "0 2 * * *", Duration: "1h", TimeZone: "../../a/file"}: "timeZone",
	} {
		_, err := parse(v1alpha1.Window{Schedule: "@daily", Duration: "1h"}, given)
		NewWithT(t).Expect(err).To(MatchError(HavePrefix("spec.rollout.windows[1]."+field)), "%+v", given)
	}
}

func FuzzAScheduleIsRefusedOrOpensSomeDay(f *testing.F) {
	for _, seed := range []string{"0 2 * * SAT", "*/15 1-3 29 2 ?", "@yearly", "TZ=", "* * * * * *", ", , , , ,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, schedule string) {
		now := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
		if windows, err := parse(v1alpha1.Window{Schedule: schedule, Duration: "1h"}); err == nil {
			NewWithT(t).Expect(nextOpen(windows, now)).To(BeTemporally(">=", now))
		}
	})
}
