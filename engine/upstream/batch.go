package upstream

import (
	"errors"
	"strings"
)

// batchCommandLine returns the command line on which cmd.exe runs a .cmd or .bat file, such as npx, with its
// arguments intact. Such a file expands its arguments a second time, so each stays inside quotes throughout.
func batchCommandLine(script string, args []string) (string, error) {
	var line strings.Builder
	line.WriteString(`cmd.exe /d /e:on /v:off /s /c "`)
	for i, arg := range append([]string{script}, args...) {
		if strings.ContainsAny(arg, "\r\n") {
			return "", errors.New("an argument of a .cmd or .bat file cannot hold a line break")
		}
		if i > 0 {
			line.WriteByte(' ')
		}
		line.WriteByte('"')
		backslashes := 0
		for _, r := range arg {
			switch r {
			case '"':
				line.WriteString(strings.Repeat(`\`, backslashes) + `""`)
			case '%':
				// Nothing escapes a percent sign. An empty expansion after it keeps it from opening a variable's name.
				line.WriteString("%%cd:~,%")
			default:
				line.WriteRune(r)
			}
			if backslashes++; r != '\\' {
				backslashes = 0
			}
		}
		line.WriteString(strings.Repeat(`\`, backslashes) + `"`)
	}
	return line.String() + `"`, nil
}
