package catalog

import (
	"slices"
	"testing"
)

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90d", "1h30m", "0", "1.5s", "106751d", "-0d", "2562047h47m16.854775807s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if again, err := ParseDuration(d.String()); d < 0 || err != nil || again != d {
			t.Fatalf("%q is %d, written %s, and read back as %d: %v", text, d, d, again, err)
		}
	})
}

// FuzzTemplate checks that text and values stay as they are, whatever they look like.
func FuzzTemplate(f *testing.F) {
	f.Add("--root=${setup.a}", "${secret.b} $${c}")
	f.Fuzz(func(t *testing.T, text, value string) {
		hole := Template{{Setup: "a"}}
		recipe := Recipe{Stdio: &Stdio{Command: Text(text), Args: []Template{Text(text), append(Text(text), hole...), hole}}}
		launch, err := recipe.Expand(func(Part) ([]string, error) { return []string{value}, nil })
		if err != nil || launch.Command != text || !slices.Equal(launch.Args, []string{text, text + value, value}) || len(slices.Collect(recipe.References())) != 2 {
			t.Fatalf("got %q: %v", launch.Args, err)
		}
	})
}
