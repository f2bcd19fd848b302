//! An Extism plugin on the official PDK, which knows nothing of its host.
use extism_pdk::*;

#[plugin_fn]
pub fn upper(mut input: Vec<u8>) -> FnResult<Vec<u8>> {
    input.make_ascii_uppercase();
    Ok(input)
}

#[plugin_fn]
pub fn count(input: String) -> FnResult<String> {
    if input == "forget" {
        var::remove("count")?;
        return Ok(String::new());
    }
    let count = var::get::<String>("count")?.map_or(Ok(0), |text| text.parse::<u32>())? + 1;
    var::set("count", count.to_string())?;
    warn!("counted {count}");
    let unit = config::get(input)?.unwrap_or_else(|| "none".into());
    Ok(format!("{count} {unit}"))
}

#[plugin_fn]
pub fn refuse(input: String) -> FnResult<()> {
    Err(Error::msg(format!("no use for {input}")).into())
}

#[plugin_fn]
pub fn crash(input: String) -> FnResult<()> {
    panic!("{input}")
}

#[plugin_fn]
pub fn post(url: String) -> FnResult<String> {
    let request = HttpRequest::new(url).with_method("post").with_header("x-asked", "politely");
    let response = http::request(&request, Some("question"))?;
    let answered = response.header("x-answered").unwrap_or_default();
    Ok(format!("{} {answered} {}", response.status_code(), String::from_utf8(response.body())?))
}
