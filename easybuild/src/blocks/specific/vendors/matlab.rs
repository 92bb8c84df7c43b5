//! MATLAB, through its installer, once for each file installation key.

use rbuild_easyblocks::{
    Action, Actions, Check, Context, Easyblock, ModuleEdit, Nature, Run, word,
};

use crate::blocks::parameters::Texts;
use crate::blocks::{block, files, joined, script, since};

const FROM_CALLER: [&str; 3] = [
    "EB_MATLAB_KEY",
    "EB_MATLAB_LICENSE_SERVER",
    "EB_MATLAB_LICENSE_SERVER_PORT",
];

/// The installer ends with status 0 also when it has failed. The keys stay out of the log.
const INSTALL: &str = r#"export -n INSTALLER INSTALL KEYS LICENCE SERVER PORT
keys=${KEYS:-${EB_MATLAB_KEY:?set it, or the parameter key, to your file installation key}}
if [ -z "$LICENCE" ]; then
  LICENCE=$PWD/matlab.lic
  server=${SERVER:-${EB_MATLAB_LICENSE_SERVER:?set it, or the parameter license_server or license_file}}
  printf 'SERVER %s 000000000000 %s\nUSE_SERVER' "$server" "${PORT:-$EB_MATLAB_LICENSE_SERVER_PORT}" > "$LICENCE"
fi
trap 'rm -f answers.txt' EXIT
for key in ${keys//,/ }; do
  (umask 077; printf '%s\n' "destinationFolder=$INSTALL" "fileInstallationKey=$key" agreeToLicense=Yes \
    "outputFile=$PWD/installer.log" "licensePath=$LICENCE" > answers.txt)
  bash -c "$INSTALLER" > installer.out 2>&1 || echo 'End - Unsuccessful' >> installer.out
  said=$(cat installer.out installer.log 2> /dev/null || true); echo "${said//"$key"/KEY}"
  if grep -Eiq 'invalid File Installation Key|Not a valid key|already installed|unexpected error|Unable to write|status -[0-9]|Unsuccessful' <<< "$said"; then exit 1; fi
done"#;

block!(Matlab {
    java_options: String = "-Xmx256m".into(),
    key: Texts = Texts::default(),
    license_file: String = String::new(),
    license_server: String = String::new(),
    license_server_port: serde_json::Value = serde_json::Value::Null,
});

impl Easyblock for Matlab {
    fn nature(&self) -> Nature {
        Nature::Prebuilt
    }

    /// The installer refuses to start in the folder of its own files.
    fn install(&self, cx: &Context) -> Actions {
        since(cx, (2020, 0))?;
        let top = word(&cx.source_dir);
        let before = self.given.preinstallopts.now(cx);
        let installer = joined(&[
            before,
            &format!(r#"{top}/install -inputFile "$PWD/answers.txt""#),
            self.given.installopts.now(cx),
        ]);
        let port = &self.license_server_port;
        let port = port
            .as_str()
            .map(String::from)
            .or(port.as_u64().map(|number| number.to_string()));
        let run = Run::shell(INSTALL)
            .env("INSTALLER", installer)
            .env("INSTALL", &cx.prefix)
            .env("KEYS", self.key.all().join(","))
            .env("LICENCE", &self.license_file)
            .env("SERVER", &self.license_server)
            .env("PORT", port.unwrap_or_default())
            .env("_JAVA_OPTIONS", &self.java_options);
        Ok(vec![
            script(format!(
                "chmod -R u+x {top}/install {top}/bin/glnxa64; [ ! -d {top}/sys/java ] || chmod -R u+x {top}/sys/java"
            )),
            Action::Enter(format!("{}/installing", cx.build_dir)),
            run.with_caller_variables(&FROM_CALLER).into(),
        ])
    }

    fn sanity(&self, _: &Context) -> Vec<Check> {
        files("bin/matlab bin/glnxa64/MATLAB toolbox/local/classpath.txt")
    }

    fn module(&self, _: &Context) -> Vec<ModuleEdit> {
        let options = (!self.java_options.is_empty())
            .then(|| ModuleEdit::set("_JAVA_OPTIONS", &self.java_options));
        [ModuleEdit::search("PATH", "")]
            .into_iter()
            .chain(options)
            .collect()
    }
}
