package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"

	"github.com/fentaris/fentaris-go/engine/redact"
)

// prose draws a message that was written for a terminal: it starts with a capital, and what is in backticks is code.
func prose(origin, message string) template.HTML {
	parts := strings.Split(redact.Text(capitalise(message)), "`")
	var drawn strings.Builder
	for i, part := range parts {
		switch {
		case i%2 == 0:
			for word := range strings.SplitAfterSeq(part, " ") {
				bare := strings.TrimRight(word, " .,:;)")
				drawn.WriteString(drawWord(origin, bare) + word[len(bare):])
			}
		case i == len(parts)-1: // It is never closed.
			drawn.WriteString("`" + template.HTMLEscapeString(part))
		default:
			drawn.WriteString("<code>" + template.HTMLEscapeString(part) + "</code>")
		}
	}
	return template.HTML(drawn.String())
}

// drawWord changes only what the gateway's own messages have, since they also quote servers: a time in UTC, the address of
// an account's page at the gateway's origin, and a PATH, which would bury the next step.
func drawWord(origin, word string) string {
	const longPath = 120
	if at, err := time.Parse("2006-01-02T15:04:05Z", word); err == nil {
		return at.Format("2006-01-02 15:04:05 UTC")
	}
	if strings.HasPrefix(word, origin+"/") && isConnectPage(ownPage(word)) {
		return `<a href="` + template.HTMLEscapeString(ownPage(word)) + `">this page</a>`
	}
	if len(word) > longPath && strings.Count(word, ":/") > 2 {
		return `<span title="` + template.HTMLEscapeString(word) + `">` + template.HTMLEscapeString(redact.Clip(word, longPath/2)) + "</span>"
	}
	return template.HTMLEscapeString(word)
}

// openers are the common words with which messages begin. Any other may be a name, whose case matters.
const openers = " a an another asking every it its listing making no none on one only reading run say that the there these this use you your "

func capitalise(message string) string {
	if first, _, _ := strings.Cut(message, " "); first != "" && strings.Contains(openers, " "+first+" ") {
		return strings.ToUpper(message[:1]) + message[1:]
	}
	return message
}

// number puts commas between the thousands of a count.
func number[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for at := len(digits) - 3; at > 0; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

// count is for a noun whose plural ends in s.
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// relative says roughly how long ago a time was, or how soon it will be.
func relative(t, now time.Time) string {
	switch apart := now.Sub(t); {
	case apart.Abs() < 2*time.Second:
		return "just now"
	case apart < 0:
		return "in " + roughly(-apart)
	default:
		return roughly(apart) + " ago"
	}
}

func roughly(apart time.Duration) string {
	switch {
	case apart < time.Minute:
		return count(max(1, int(apart.Seconds())), "second")
	case apart < time.Hour:
		return count(int(apart.Round(time.Minute).Minutes()), "minute")
	case apart < 48*time.Hour:
		return count(int(apart.Round(time.Hour).Hours()), "hour")
	}
	return count(int(apart.Round(24*time.Hour).Hours()/24), "day")
}

// took gives a duration to two or three digits.
func took(d time.Duration) string {
	value, unit := float64(d)/float64(time.Millisecond), "ms"
	switch {
	case d >= 2*time.Minute:
		value, unit = d.Minutes(), "min"
	case d >= time.Second:
		value, unit = d.Seconds(), "s"
	}
	if value >= 10 {
		return fmt.Sprintf("%.0f %s", value, unit)
	}
	return fmt.Sprintf("%.2g %s", value, unit)
}

func size(bytes int) string {
	if bytes < 1000 {
		return count(bytes, "byte")
	}
	return fmt.Sprintf("%.0f KB", float64(bytes)/1000)
}
