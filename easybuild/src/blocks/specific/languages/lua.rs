//! Lua, whose sources name the prefix in which it seeks modules.

use rbuild_easyblocks::{Actions, Check, Context, Easyblock, ModuleEdit};

use crate::blocks::{block, edit, joined, make, when};

block!(Lua);

impl Easyblock for Lua {
    fn configure(&self, cx: &Context) -> Actions {
        Ok(vec![edit(
            "src/luaconf.h",
            &format!("s|/usr/local/|{}/|", cx.prefix),
        )])
    }

    fn build(&self, cx: &Context) -> Actions {
        let older = joined(&[
            "-DLUA_COMPAT_5_1",
            when(cx.release() >= (5, 2), "-DLUA_COMPAT_5_2"),
        ]);
        make::build_with(
            &self.given,
            cx,
            &format!(r#"linux MYCFLAGS="{older} $CFLAGS""#),
        )
    }

    fn test(&self, cx: &Context) -> Actions {
        make::test_by_default(&self.given, cx, "test")
    }

    fn install(&self, cx: &Context) -> Actions {
        make::install_with(&self.given, cx, &format!("INSTALL_TOP={}", cx.prefix))
    }

    fn sanity(&self, cx: &Context) -> Vec<Check> {
        vec![
            Check::file("bin/lua"),
            Check::prints(
                "command.lua seeks in its prefix",
                "lua -e 'print(package.path)'",
                &cx.prefix,
            ),
        ]
    }

    fn module(&self, cx: &Context) -> Vec<ModuleEdit> {
        vec![ModuleEdit::set("LUA_DIR", &cx.prefix)]
    }
}
