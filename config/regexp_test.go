package config

import (
	"fmt"
	"testing"
)

func TestAPatternFiltersAThousandMembers(t *testing.T) {
	for _, pattern := range []string{`(?i)^[a-zà-ÿ0-9]+@`, `^[a-z0-9.]{1,64}@[a-z.]{1,255}$`} {
		cat := valid(t, compileWith(fmt.Sprintf(`
locals { all = [for i in range(1000) : "user${i}@example.com"] }
group "g" { members = [for x in concat(local.all, ["-"]) : x if can(regex(%q, x))] }`, pattern)))
		if got := len(cat.Groups["g"].Members); got != 1000 {
			t.Errorf("%s: got %d members", pattern, got)
		}
	}
}
