#include <nlohmann/json.hpp>
int main() { return nlohmann::json::parse(R"({"ranks": [1, 2]})")["ranks"][1] != 2; }
