package catalog

import "testing"

type accountEdit = func(c *Catalog, web *HTTP, process *Stdio)

// withAccounts has "web", to which people sign in, and "process", to which they give a token.
func withAccounts(edit accountEdit) *Catalog {
	c := New()
	c.Secrets["tenant"] = Secret{Env: "TENANT"}
	web := &HTTP{
		URL:   Template{{Text: "https://"}, {Setup: "host"}, {Text: "/"}, {Setup: "path"}, {Text: "/"}, {Secret: "tenant"}},
		OAuth: &OAuth{ClientID: "abc", Issuer: "https://login.example", Scopes: []string{"write", "read"}},
	}
	c.MCPs["web"] = &MCP{
		Recipe:      Recipe{HTTP: web, Setup: map[string]Field{"host": {Kind: FieldString}, "path": {Kind: FieldString, Default: new("mcp")}}},
		CloudValues: map[string][]Template{"host": {Text("web.example")}},
	}
	process := &Stdio{
		Command: Text("npx"), Args: []Template{Text("@scope/server@1.2.0"), Text("user@10.0.0.1"), Text("tool==2.0.1")},
		Env: map[string]Template{"TOKEN": {{Setup: "token"}}, "USER": {{User: UserID}}, "API": Text("https://api.example")},
	}
	c.MCPs["process"] = &MCP{Recipe: Recipe{Stdio: process, Setup: map[string]Field{"token": {Kind: FieldString}}}, UserValues: []string{"token"}}
	if edit != nil {
		edit(c, web, process)
	}
	return c.Seal()
}

// Accounts are stored with these digests. Were one to change, everyone would have to connect again after an upgrade.
func TestAccountTermsKeepTheirDigests(t *testing.T) {
	for name, want := range map[string]AccountTerms{
		"web":     {Address: "sha256:33230bec04d2d589a8ad7ce5093dec1ee739402ad4bc1c6ae52e3fd002a86c70", SignIn: "sha256:7641ebb7316dddfae8cfdd35084145b195b5ce149a474af7450c49fa0d5ca210"},
		"process": {Address: "sha256:a73a1fdedfecd35bb1d7a6ec156b7b8a8d26f3b8a8cb2a5be25cdb1633b7d3af"},
	} {
		if got := withAccounts(nil).AccountTerms(name); got != want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestWhatChangesAccountTerms(t *testing.T) {
	const nothing, webAddress, signIn, processAddress = "", "web's address", "sign-in", "process's address"
	arg := func(i int, text string) accountEdit {
		return func(_ *Catalog, _ *HTTP, p *Stdio) { p.Args[i] = Text(text) }
	}
	oauth := func(edit func(*OAuth)) accountEdit { return func(_ *Catalog, w *HTTP, _ *Stdio) { edit(w.OAuth) } }
	mcp := func(name string, edit func(*MCP)) accountEdit {
		return func(c *Catalog, _ *HTTP, _ *Stdio) { edit(c.MCPs[name]) }
	}
	for name, c := range map[string]struct {
		edit accountEdit
		want string
	}{
		"the url's text":      {func(_ *Catalog, w *HTTP, _ *Stdio) { w.URL[0].Text = "http://" }, webAddress},
		"a cloud value in it": {mcp("web", func(m *MCP) { m.CloudValues["host"][0] = Text("other.example") }), webAddress},
		"a default in it":     {mcp("web", func(m *MCP) { *m.Recipe.Setup["path"].Default = "other" }), webAddress},
		"a secret's source":   {func(c *Catalog, _ *HTTP, _ *Stdio) { c.Secrets["tenant"] = Secret{File: "/tenant"} }, webAddress},
		"the same url as text": {func(_ *Catalog, w *HTTP, _ *Stdio) {
			w.URL = Template{{Text: "https://web.example/mcp/"}, {Secret: "tenant"}}
		}, nothing},
		"a Host header": {func(_ *Catalog, w *HTTP, _ *Stdio) { w.Headers = map[string]Template{"host": Text("other.example")} }, webAddress},
		"description":   {mcp("web", func(m *MCP) { m.Description = "new" }), nothing},
		"call_timeout":  {mcp("web", func(m *MCP) { m.CallTimeout = DefaultCallTimeout }), nothing},
		"headers":       {func(_ *Catalog, w *HTTP, _ *Stdio) { w.Headers = map[string]Template{"X-Team": Text("a")} }, nothing},

		"client_id":        {oauth(func(o *OAuth) { o.ClientID = "other" }), signIn},
		"issuer":           {oauth(func(o *OAuth) { o.Issuer = "" }), signIn},
		"authorize_url":    {oauth(func(o *OAuth) { o.AuthorizeURL = "https://login.example/a" }), signIn},
		"token_url":        {oauth(func(o *OAuth) { o.TokenURL = "https://login.example/t" }), signIn},
		"scopes":           {oauth(func(o *OAuth) { o.Scopes = []string{"read"} }), signIn},
		"flow":             {oauth(func(o *OAuth) { o.Flow = FlowClientCredentials }), signIn},
		"order of scopes":  {oauth(func(o *OAuth) { o.Scopes = []string{"read", "write"} }), nothing},
		"client_secret":    {oauth(func(o *OAuth) { o.ClientSecret = Template{{Secret: "tenant"}} }), nothing},
		"authorize_params": {oauth(func(o *OAuth) { o.AuthorizeParams = map[string]string{"audience": "other"} }), signIn},

		"npm's version":          {arg(0, "@scope/server@2.0.0-beta.1"), nothing},
		"Python's version":       {arg(2, "tool==2.1.0"), nothing},
		"a user value's default": {mcp("process", func(m *MCP) { m.Recipe.Setup["token"] = Field{Kind: FieldString, Default: new("x")} }), nothing},
		"another package":        {arg(0, "@scope/other@1.2.0"), processAddress},
		"an alias for a version": {arg(0, "@scope/server@npm:other@1.2.0"), processAddress},
		"an address after @":     {arg(1, "user@10.0.0.2"), processAddress},
		"command":                {func(_ *Catalog, _ *HTTP, p *Stdio) { p.Command = Text("bunx") }, processAddress},
		"cwd":                    {func(_ *Catalog, _ *HTTP, p *Stdio) { p.Cwd = Text("/srv") }, processAddress},
		"env":                    {func(_ *Catalog, _ *HTTP, p *Stdio) { p.Env["API"] = Text("https://other.example") }, processAddress},
	} {
		before, after, got := withAccounts(nil), withAccounts(c.edit), nothing
		for what, same := range map[string]bool{
			webAddress:     before.AccountTerms("web").Address == after.AccountTerms("web").Address,
			signIn:         before.AccountTerms("web").SignIn == after.AccountTerms("web").SignIn,
			processAddress: before.AccountTerms("process") == after.AccountTerms("process"),
		} {
			if !same {
				got += what
			}
		}
		if got != c.want {
			t.Errorf("%s changes %q, want %q", name, got, c.want)
		}
	}
}

func TestWhatIsPerPerson(t *testing.T) {
	for name, c := range map[string]struct {
		mcp                    MCP
		needsAccount, personal bool
	}{
		"a plain server":     {MCP{Recipe: Recipe{HTTP: &HTTP{}}}, false, false},
		"client_credentials": {MCP{Recipe: Recipe{HTTP: &HTTP{OAuth: &OAuth{Flow: FlowClientCredentials}}}}, false, false},
		"a sign-in":          {MCP{Recipe: Recipe{HTTP: &HTTP{OAuth: &OAuth{}}}}, true, true},
		"a user value":       {MCP{Recipe: Recipe{Stdio: &Stdio{}}, UserValues: []string{"token"}}, true, true},
		"user.id":            {MCP{Recipe: Recipe{Stdio: &Stdio{Env: map[string]Template{"USER": {{User: UserID}}}}}}, false, true},
	} {
		if c.mcp.NeedsAccount() != c.needsAccount || c.mcp.Personal() != c.personal {
			t.Errorf("%s: NeedsAccount is %t, and Personal %t", name, c.mcp.NeedsAccount(), c.mcp.Personal())
		}
	}
}
